"""Takes credentials out of text before it is stored.

Every pattern starts at a word's edge or a fixed mark and has a bounded reach, so time is linear.
"""

import re

REDACTED = "[redacted]"

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]{1,50}-----|\Z)", re.S
)
_KNOWN_SHAPES = re.compile(
    r"""(?<![\w-])(?:
        (?:gh[pousr]|gt[aeo]|github_pat|npm|hf|whsec|dop_v1|[sr]k_(?:live|test))_\w{16,}
      | (?:sk|glpat|pypi|xox[abeprs]|xapp)-(?=[\w-]{0,80}[0-9A-Z])[\w-]{16,}
      | (?:AKIA|ASIA)[0-9A-Z]{16}
      | AIza[\w-]{30,}
      | SG\.[\w-]{16,80}\.[\w-]{16,}
      | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*
      | hooks\.slack\.com/services/[\w/]+
    )""",
    re.X,
)
# A forge's token looks just like a commit's id, which is spared only where it is called one.
_FORGE_TOKEN = re.compile(r"(?<![0-9A-Za-z])(?<![Cc]ommit[ /])[0-9a-f]{40}(?![0-9A-Za-z])")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,200}+:)[^\s/]{1,500}(?=@)")
_AUTHORIZATION = re.compile(
    r"(?i)(\bauthorization[\"']?[:=] {0,3}[\"']?(?:bearer|basic|token) {1,3}"
    r"|\bbearer {1,3}(?=[\w.~+/-]{0,80}\d))[\w.~+/=-]{8,}"
)
_OPTION = re.compile(
    r"((?<!\S)(?:--(?:password|token|secret|api-key) |(?:-u|--user) [\w.@-]{1,100}+:))"
    r"(?=[^\s`]{0,100}\d)[^\s`$<-][^\s`]{5,500}"
)
_ASSIGNMENT = re.compile(
    r"""(?ix)
    ((?:password|passwd|passphrase|pwd|secret|token|(?:api|access|private|secret|account)[_ -]?key)
     [\"'`]?[ ]{0,3}(?::=|=>|[:=]|[ ]is[ ])[ ]{0,3})
    (?:([\"'])([^\"'\n]{4,500})\2|(`?)([^\s\"'`,;&]{6,500}))"""
)
_CODE = re.compile(r"[$<{%\[]|[\w.:]+[(\[<]|[A-Za-z_.]+[.):]*$")
_A_NAME = re.compile(r"(?i)pass|secret|token|key|string|optional|required")
# Words that follow "password:" or "secret is" in advice. Any other may be the credential itself.
_ADVICE = re.compile(
    "(?:actually|already|always|avoid|base64|better|cannot|consider|currently|encode|ensure|hard"
    "|ideally|instead|maybe|missing|never|non|otherwise|per|perhaps|please|prefer|probably|rather"
    "|read|really|redact|remove|rotate|should|simply|something|store|usually|validate|write)"
    r"(?:-[a-z]+)?\.?"
)


def redact(text: str) -> str:
    for secret in (_PRIVATE_KEY, _KNOWN_SHAPES, _FORGE_TOKEN):
        text = secret.sub(REDACTED, text)
    for lead_and_secret in (_URL_PASSWORD, _AUTHORIZATION, _OPTION):
        text = lead_and_secret.sub(rf"\1{REDACTED}", text)
    return _ASSIGNMENT.sub(_without_value, text)


def _without_value(found: re.Match[str]) -> str:
    lead, quote, _, tick, bare = found.groups()
    if quote:
        return f"{lead}{quote}{REDACTED}{quote}"
    if lead.endswith((": ", " is ")) and _ADVICE.fullmatch(bare):
        return found[0]  # "Never hardcode the password: always read it from the vault."
    # `token = read_token()` and "the password is hashed" are what reviews are about.
    is_setting = lead.endswith(("=", ": ")) and bare.isalpha() and not _A_NAME.search(bare)
    return found[0] if _CODE.match(bare) and not is_setting else f"{lead}{tick}{REDACTED}"
