import os
import random

from qq.core import paths


def test_a_real_path_that_can_be_opened_goes_through_no_symlink(tmp_path):
    chance, links = random.Random(0), ["a", "b", "c", "d"]
    for number in range(300):
        (folder := tmp_path.resolve() / str(number)).mkdir()
        (folder / "file").touch()
        for name in links:
            steps = chance.choices([*links, "file", "missing"], k=chance.randint(1, 3))
            (folder / name).symlink_to("/../".join(steps))
        for name in links:
            found = paths.real(folder / name)
            if os.path.exists(found) or os.path.exists(folder / name):
                assert found == folder / "file"
