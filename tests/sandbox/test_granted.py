"""What was handed to a worktree stays a secret there."""

import pytest

from qq.core import config
from qq.core.git import repository
from qq.sandbox import granted

TOKEN = "dummy-token-0123"


@pytest.mark.parametrize(
    "settings", [{"copy": [".env"]}, {"read": ["~/.npmrc"]}, {"env": ["SHOP_TOKEN"]}]
)
def test_a_withdrawn_grant_counts_only_in_the_worktree_that_had_it(inside, monkeypatch, settings):
    inside.commit({".gitignore": ".env\n"})
    inside.write(".env", f"API_KEY={TOKEN}\n")
    inside.write(inside.home / ".npmrc", f"//example/:_authToken={TOKEN}\n")
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    side = inside.worktree()

    def secrets(tree):
        repo, checkout = repository.locate(tree)
        grants = config.operator_config().grants("implementer", repo)
        return granted.gather(repo, grants, checkout).secrets

    inside.configure(repositories={str(inside.repo): settings})
    assert secrets(side) == secrets(inside.repo) == [TOKEN]
    inside.configure(repositories={})
    assert secrets(side) == [TOKEN]
    assert secrets(inside.repo) == secrets(inside.worktree("later")) == []
