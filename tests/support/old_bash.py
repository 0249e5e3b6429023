"""Finds what bash 3.2 cannot run. It is the `sh` and `bash` of macOS, and no registry has it."""

import ast
import re

import tree_sitter
import tree_sitter_bash

_PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
_NEWER_OPERATORS = {"|&", "&>>", ";&", ";;&"}
# For each kind of node, how its text looks when it needs bash 4 or later.
_NEWER = {
    "command": (
        r"(mapfile|readarray|coproc|compopt)\s|wait -[nfp]|read .*-(N|i|t ?\d*\.\d)|exec \{\w+\}"
        r"|shopt .*(globstar|lastpipe|inherit_errexit)|printf .*%\(.*\)T"
    ),
    "declaration_command": r"(declare|local|typeset) (-\w+ )*-\w*[Aglnu]",
    "expansion": r"\$\{\w+(\[.*?\])?([,^]|@\w|:[\d ]*: ?-\d)",
    "subscript": r"\w+\[-",
    "unary_expression": r"-[vR] ",
    "variable_name": r"(BASHPID|EPOCHSECONDS|EPOCHREALTIME|SRANDOM|BASH_XTRACEFD)$",
    "concatenation": r"\{\w+\.\.\w+\.\.\d+\}",
    "brace_expression": r"\{0\d",
}


def problems(script):
    """Yields each piece of `script` that bash 3.2 would misread, and the `sh` that it also is."""
    is_sh = script.startswith("#!/bin/sh")
    for node, substituted in _walk(_PARSER.parse(script.encode(errors="replace")).root_node, False):
        text = node.text.decode()
        newer = node.type in _NEWER and re.match(_NEWER[node.type], text)
        if newer or _is_newer_operator(node, script):
            yield text
        if is_sh and node.type == "process_substitution":
            yield text
        if substituted and _confuses_the_search_for_its_end(node.type, text):
            yield text


def _is_newer_operator(node, script):
    # Without a space before it, it is more likely a piece of a regular expression.
    return node.type in _NEWER_OPERATORS and f" {node.type}" in script


def _confuses_the_search_for_its_end(kind, text):
    """bash 3.2 finds the end of `$(` by counting brackets and quotes, without parsing."""
    if kind == "case_item":
        return not text.startswith("(")
    if kind == "heredoc_body":
        return text.count("(") != text.count(")") or any(text.count(q) % 2 for q in "'\"`")
    return False


def _walk(node, substituted):
    yield node, substituted
    substituted = substituted or node.text.startswith((b"$(", b"<(", b">("))
    for child in node.children:
        yield from _walk(child, substituted)


def strings_in(python):
    """Yields every string that Python source builds, with a word for each part left open."""
    for node in ast.walk(ast.parse(python)):
        if isinstance(node, ast.List | ast.Tuple):  # it may be a script's lines
            yield "\n".join(map(_text, node.elts))
        elif isinstance(node, ast.Constant | ast.JoinedStr | ast.BinOp):
            yield _text(node)


def _text(node):
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_text, node.values))
    if isinstance(node, ast.BinOp):
        return _text(node.left) + _text(node.right)
    return "word"
