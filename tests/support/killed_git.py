"""A git on the world's PATH that is killed whenever its arguments hold a given word."""

from support.world import need


def killed_at(world, word):
    """Returns a file, whose removal ends the trouble."""
    flag = world.write(world.root / "programs" / "kill", "")
    check = f'case "$*" in *"{word}"*) [ -e {flag} ] && kill -9 $$;; esac'
    world.program("git", f'{check}; exec {need("git")} "$@"')
    world.env["PATH"] = f"{flag.parent}:{world.env['PATH']}"
    return flag
