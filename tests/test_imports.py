"""No file of qq imports itself through others, even from inside a function."""

from graphlib import CycleError, TopologicalSorter

import grimp


def circle(package):
    """Returns the modules of one circle of imports, each importing the next, or an empty list."""
    graph = grimp.build_graph(package, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


def test_no_files_import_each_other_in_a_circle():
    assert circle("qq") == []


def test_a_circle_through_a_function_is_found(tmp_path, monkeypatch):
    package = tmp_path / "circular"
    package.mkdir()
    (package / "__init__.py").write_text("")
    (package / "first.py").write_text("from circular import second\n")
    (package / "second.py").write_text("def late():\n    from circular import first\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert set(circle("circular")) == {"circular.first", "circular.second"}
