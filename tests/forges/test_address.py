import random

import pytest

from qq.forges import address


@pytest.mark.parametrize(
    ("url", "site"),
    [
        ("https://git.test/acme/shop.git", "https://git.test"),
        ("HTTPS://Git.Test:443/acme/shop.git/", "https://git.test"),
        ("http://me:p@ss@git.test:3000/code/acme/shop", "http://git.test:3000/code"),
        ("http://[::1]:3000/acme/shop", "http://[::1]:3000"),
        ("git@git.test:acme/shop.git", "https://git.test"),
        ("git.test:/acme/shop", "https://git.test"),
        ("ssh://git@git.test:2222/acme/shop.git", "https://git.test"),
    ],
)
def test_a_remote_names_its_site_owner_and_repository(url, site):
    where = address.parse(url)
    assert (where.site, where.owner, where.name) == (site, "acme", "shop")


@pytest.mark.parametrize(
    "url",
    [
        "", "/srv/acme/shop.git", "../acme/shop", "./a:b/c", "file:///srv/acme/shop", "git.test:shop",
        "hg::https://git.test/a/b", "ext::ssh a/b", "-oProxy:a/b", "https://git.test:x/a/b",
        "https://me:pa/ss@git.test/a/b", "https://me:12/34@git.test/a/b",
    ],
)  # fmt: skip
def test_anything_else_is_no_address(url):
    assert address.parse(url) is None


def test_a_pull_requests_page_names_its_number():
    for url in ("https://git.test/a/b/pull/12", "https://git.test/a/b/pulls/12/files?w=1#top"):
        assert address.pull_request(url) == (address.Address("https://git.test", "a", "b"), 12)
    assert address.pull_request("https://git.test/a/b/issues/12") is None


def test_no_remote_crashes_the_parser_or_leaves_its_password_in_the_address():
    rng = random.Random(1)
    for _ in range(5000):
        noise = ["".join(rng.choices("a1:/@[]#?%.é \\", k=rng.randrange(4))) for _ in range(4)]
        url = "https://me{}:{}hunter2{}@git.test{}/a/b".format(*noise)
        assert "hunter2" not in repr(address.parse(url)), url
