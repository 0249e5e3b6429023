import random
import string

import pytest

from qq.core.text import redact
from qq.sandbox.secret_values import in_files, in_text, weak_passwords

LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQDUMMYDUMMYDUM"


@pytest.mark.parametrize(
    ("text", "secrets"),
    [
        ("export DB_PASSWORD='two words 22' # staging\r\n", {"two words 22"}),
        ("DATABASE_URL=postgres://shop:hunter2222@db/shop", {"hunter2222"}),
        ("//registry.example/:_authToken=npm-dummy-1234", {"npm-dummy-1234"}),
        ('{"client_secret": "dummy-1234", "region": "eu-west-1"}', {"dummy-1234"}),
        ("database:\n  password: dummy-1234\n", {"dummy-1234"}),
        ("<password>dummy-1234</password>", {"dummy-1234"}),
        ("machine example login me password dummy-1234", {"dummy-1234"}),
        ("HOOK=https://example.com/in/Dummy0Dummy1Dummy2Dummy3", {"Dummy0Dummy1Dummy2Dummy3"}),
        ("Dummy0Dummy1Dummy2Dummy3\n", {"Dummy0Dummy1Dummy2Dummy3"}),
        (f"-----BEGIN PRIVATE KEY-----\n{LINE}1\n{LINE}2\n-----END PRIVATE KEY-----", {f"{LINE}2"}),
        ('DB="Server=db;User Id=sa;Password=dummy-1234;"', {"dummy-1234"}),
        ("DB=jdbc:postgresql://db/shop?user=shop&password=dummy-1234&ssl=1", {"dummy-1234"}),
        ("BLOBS=AccountName=shop;AccountKey=dummy+1234==;Suffix=example.net", {"dummy+1234=="}),
        ('JAVA_OPTS="-Xmx1g -Ddb.password=dummy-1234"', {"dummy-1234"}),
        ("""APP='{"id": "shop", "client_secret": "dummy-1234"}'""", {"dummy-1234"}),
        ("Authorization: Bearer Dummy0Dummy1Dummy2Dummy3", {"Dummy0Dummy1Dummy2Dummy3"}),
        ("SMTP_PASSWORD=abcd efgh ijkl mnop # mail\r\n", {"abcd efgh ijkl mnop"}),
        ("SECRET_HOOK=https://example.com/in/a1b2c3d4", {"https://example.com/in/a1b2c3d4"}),
        ("API_KEY=/dummy/0123+456", {"/dummy/0123+456"}),
        ("DB_PASSWORD=postgres\nNODE_ENV=development\nKEY_FILE=certs/dev-1.pem", set()),
        ("URL=postgres://postgres:postgres@localhost/shop_test\nTOKEN=${OTHER_TOKEN}", set()),
        ("AUTH_URL=http://localhost:3000/login\nTOKEN_TTL=86400000", set()),
    ],
)
def test_secrets_are_told_from_plain_settings(text, secrets):
    assert in_text(text) == secrets


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("SMTP_PASSWORD=k7<Qz9'dummy", "k7<Qz9'dummy"),
        ('export SMTP_PASSWORD=k7"dummy-12 # mail\r\n', 'k7"dummy-12'),
        ('DB_PASSWORD="k7\\"dummy-12"', 'k7"dummy-12'),
        ("API_KEY=`dummy-1234`", "dummy-1234"),
        ("DB_PW=dummy-1234", "dummy-1234"),
        ("set -gx API_KEY 'dummy-1234'", "dummy-1234"),
        ("API_KEY ?= dummy-1234", "dummy-1234"),
        ("API_KEY := dummy-1234", "dummy-1234"),
        ('MNEMONIC="one dummy two dummy three"', "one dummy two dummy three"),
        (f"PK=0x{'d0' * 32}", f"0x{'d0' * 32}"),
        ("DB=postgres://shop:Dummy@2024x@db/shop", "Dummy@2024x"),
        ("DB=postgres://shop:Dummy%402024x@db/shop", "Dummy@2024x"),
        ("MAIL=smtp://me@example.com:dummy-1234@mail:587", "dummy-1234"),
        ('{"db":"mysql://shop:dummy-1234@db","from":"me@example.com"}', "dummy-1234"),
        ("export API_KEY=${API_KEY:-dummy-1234}", "dummy-1234"),
        ("KEYS=Dummy0Dummy1Dummy2Dummy3,Dummy4Dummy5Dummy6Dummy7", "Dummy0Dummy1Dummy2Dummy3"),
        ('keys = [\n  "Dummy0Dummy1Dummy2Dummy3",\n]', "Dummy0Dummy1Dummy2Dummy3"),
        ("db:\n  password: >-\n    dummy-1234\n", "dummy-1234"),
        ('password = """dummy-1234"""', "dummy-1234"),
        ("SECRET_KEY: str = 'dummy-1234'", "dummy-1234"),
        ("$env:API_KEY = 'dummy-1234'", "dummy-1234"),
        ("'password' => 'dummy-1234',", "dummy-1234"),
        ("define( 'DB_PASSWORD', 'dummy-1234' );", "dummy-1234"),
        ('<add key="ClearTextPassword" value="dummy-1234" />', "dummy-1234"),
        ("db.example.com:5432:*:shop:dummy-1234\n", "dummy-1234"),
    ],
)
def test_a_secret_is_found_whole_in_each_usual_syntax(text, secret):
    assert secret in in_text(text)


@pytest.mark.parametrize(
    "line",
    [
        "auth:\n  provider:\n    name: shop",
        'token_types = ["access_token", "refresh_token"]',
        "DB_PASSWORD=${DB_PASSWORD:-postgres}",
        "DB_HOST=localhost",
        "AUTH_SERVER=localhost:8080",
        "TOKEN_ENDPOINT=https://login.example.com/oauth2/v2/token",
        "GOOGLE_APPLICATION_CREDENTIALS=config/service-account.json",
        "DB_PASSWORD=/run/secrets/db",
        "API_TOKEN=$OTHER_TOKEN",
        "MODEL=meta-llama/Llama-3.1-8B-Instruct",
        "EMBEDDINGS=sentence-transformers/all-MiniLM-L6-v2",
        "TOKENIZER=cl100k_base",
        "KEYCLOAK_CLIENT=shop-web1",
        "AUTH_USER_MODEL=accounts.User",
        "AUTH_METHOD=client_credentials",
        "IMAGE=auth-service:v1.2.3-rc1",
    ],
)
def test_an_ordinary_setting_is_no_secret(line):
    assert in_text(line) == set()


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("DB_PASSWORD=hunter2 # was hunter2", "DB_PASSWORD=******* # was *******"),
        ("DB=mysql://shop:s3cr3t@db", "DB=mysql://shop:******@db"),
        ("DB_PASS=postgres # a postgres", "**************** # a postgres"),
        ("DB=mysql://shop:root@db # root", "DB=mysql://**********db # root"),
        ("SMTP_PASSWORD=k7<Qz9'dummy", "*" * 26),
        ('{"password":"root"}', None),
        ("PASSWORD_HASH=argon2 KEY_CODING=base64 BYPASS=no PASSWORD=${OTHER}", None),
    ],
)
def test_a_short_or_plain_password_is_masked_and_no_other_word(line, shown):
    secrets = [*in_text(line), *weak_passwords(line)]
    assert redact(line.encode(), secrets).decode() == (shown or line)


def test_a_random_token_is_not_taken_for_a_name():
    pick = random.Random(0)
    for _ in range(2000):
        token = "aA1" + "".join(pick.choices(string.ascii_letters + string.digits + "-_", k=21))
        assert in_text(f"SHOP=sk_live_{token}") == {f"sk_live_{token}"}


@pytest.mark.parametrize("seed", range(20))
def test_a_named_secret_is_found_however_its_line_is_written(seed):
    pick = random.Random(seed)
    secret = "x7" + "".join(pick.choices(string.ascii_letters + string.digits + "-_+/", k=12))
    name = pick.choice(["API_KEY", "api.token", "Secret", "db-password"])
    quote = pick.choice(["", "'", '"'])
    line = f"{pick.choice(['', 'export ', '  '])}{name}{pick.choice(['=', ' = ', ': '])}"
    lines = ["# settings", "", "PORT=3000", f"{line}{quote}{secret}{quote}"]
    pick.shuffle(lines)
    assert in_text(pick.choice(["\n", "\r\n"]).join(lines)) == {secret}


@pytest.mark.parametrize(
    ("line_end", "encoding"),
    [("\r\n", "utf-8-sig"), ("\r", "utf-8"), ("\r\n", "utf-16"), ("\0\n", "utf-8")],
)
def test_a_file_gives_the_same_secrets_however_it_was_saved(tmp_path, line_end, encoding):
    lines = ["API_TOKEN=dummy-1234", "SMTP_PASSWORD=abcd efgh ijkl mnop", ""]
    (tmp_path / ".env").write_bytes(line_end.join(lines).encode(encoding))
    assert in_files([tmp_path / ".env"]) == ["abcd efgh ijkl mnop", "dummy-1234"]
