import pytest

from bot.base.redaction import redact
from bot.evidence.model import MAX_EVIDENCE_TEXT, storable

HEX = "0123456789abcdef" * 2 + "01234567"
MIXED = "a1B2c3D4" * 3


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("my token is {}.", HEX),
        ("GET /api?access_token={}&page=2", HEX),
        ("use {} for CI", f"ghp_{MIXED}"),
        ("key {}", f"sk-proj-{MIXED}"),
        ("id {}", "AKIA" + "A1B2" * 4),
        ("jwt {}", f"eyJ{MIXED}.eyJ{MIXED}.{MIXED}"),
        ("postgres://app:{}@db/app", "p@ss-word"),
        ("Authorization: Basic {}", "dXNlcjpwYXNz"),
        ("curl -H 'Bearer {}'", MIXED),
        ('{{"api_key": "{}"}}', "open sesame"),
        ("run it with --password {} once", "hunter22"),
        ("curl -u admin:{} localhost", "hunter22"),
        ("DB_PASSWORD={}", "swordfish"),
        ("password={} works", "swordfish"),
        ("the password is {}", "hunter22"),
        ("aws_secret_access_key = {}", "wJalr/K7MDENG+bPx1"),
        ("{}\nand more", "-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY-----"),
    ],
)
def test_a_credential_goes_and_the_rest_stays(template, secret):
    assert redact(template.format(secret)) == template.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "Write `token = read_token()` and `password = settings.password`.",
        "Pass `token=token` by name.",
        "The password is hashed, and the token: optional.",
        "Never hardcode the password: always read it from the vault. The secret is per-tenant.",
        "Drop the --password option, and run as -u app:docker.",
        "Set API_KEY=$API_KEY or secret: ${{ secrets.X }}.",
        f"Fixed in commit {HEX}, see https://forge.example/a/b/commit/{HEX}",
        "Bearer authentication is documented at https://example.com:8080/a@b",
    ],
)
def test_talk_about_credentials_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize("unit", ["eyJa-", "sk-", "://a:", "token=", 'token="', "bearer ", "0a"])
def test_a_megabyte_of_near_misses_ends(unit):
    assert redact(unit * (1_000_000 // len(unit)))


def test_the_length_limit_leaves_no_half_of_a_credential():
    assert HEX[:10] not in storable("x" * (MAX_EVIDENCE_TEXT - 20) + f" {HEX}")
