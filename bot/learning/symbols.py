"""The signatures of a named symbol in a source file. No I/O."""

import hashlib
import re
from collections.abc import Iterator

from ast_grep_py import SgNode, SgRoot

from bot.rules.code_patterns import language_of

_UNDERSTOOD = "python javascript typescript tsx go rust java c cpp csharp ruby php"
MENTIONED = "mentioned"  # All that can be said where there is no grammar or no definition.

_DEFINES = re.compile(
    r"(?!import|export|parameter|variadic)\w+_(definition|declaration|declarator|item|signature)"
    r"|(type|const|var)_spec|(class|struct|union|enum)_specifier|method_elem|type_alias"
    r"|preproc_(function_)?def|(singleton_)?method|class|module|assignment|declaration"
)
_FUNCTION = re.compile(r"\w*(function|method|constructor)\w*|func_literal")
_AROUND_A_NAME = re.compile(r"(?!variable)\w+_declarator|qualified_identifier")
_NO_PART = re.compile(
    r"\w*comment|\w*annotation(?<!type_annotation)|decorator|attribute_list|accessor_list"
    r"|field_declaration_list|method_elem|field_initializer_list|constructor_initializer|[,;]"
)


def signatures(path: str, source: str, symbol: str) -> tuple[str, ...]:
    """A hash for each definition of `name`, `Type.name` or `Type::name`; none if it is not there.

    Bodies, comments, annotations and layout do not enter a hash.
    """
    *owners, name = re.findall(r"[\w$]+", re.sub(r"(?<=\w)(<[^<>]*>|\(.*)", "", symbol)) or [""]
    if not name or not re.search(rf"(?<![\w$]){re.escape(name)}(?![\w$])", source):
        return ()
    language = language_of(path) or ""
    is_understood = language in _UNDERSTOOD.split()
    found = list(_definitions(SgRoot(source, language).root(), name)) if is_understood else []
    # What stands before the name may also be a module, which the file does not spell out.
    owned = [tokens for tokens in found if owners and owners[-1] in tokens]
    hashes = {hashlib.sha256(" ".join(t).encode()).hexdigest()[:16] for t in owned or found}
    return (MENTIONED, *sorted(hashes))


def _definitions(root: SgNode, name: str) -> Iterator[list[str]]:
    for mention in root.find_all(regex=f"^#?{re.escape(name)}$"):
        definition = _defined_by(mention) if mention.is_leaf() else None
        if definition is None:
            continue
        around = definition.ancestors()
        is_local = any(_FUNCTION.fullmatch(outer.kind()) for outer in around)
        if is_local and not _FUNCTION.fullmatch((_value(definition) or definition).kind()):
            continue
        owners = (outer.field("name") or outer.field("type") for outer in around)
        yield [
            *(token for owner in owners if owner for token in _tokens(owner)),
            *_tokens(definition, top=True),
        ]


def _defined_by(name: SgNode) -> SgNode | None:
    inner, outer = name, name.parent()
    # In C and C++ a name lies inside declarators: `char *(*name)(int)`.
    while outer and _AROUND_A_NAME.fullmatch(outer.kind()):
        if _is_field(inner, outer, "scope", "value", "size"):
            return None
        inner, outer = outer, outer.parent()
    if outer and outer.kind() == "member_expression" and _is_field(inner, outer, "property"):
        inner, outer = outer, outer.parent()
    # `exports.name = function (a) {}` and `{name: (a) => {}}`
    if outer and outer.kind() in ("assignment_expression", "pair"):
        return outer if _is_field(inner, outer, "left", "key") and _function_in(outer) else None
    if not outer or not _DEFINES.fullmatch(outer.kind()):
        return None
    if outer.kind().endswith("_specifier") and not outer.field("body"):
        return None  # `struct point *p` only uses the name.
    return outer if _is_field(inner, outer, "name", "declarator", "left", "property") else None


def _is_field(child: SgNode, parent: SgNode, *fields: str) -> bool:
    place = child.range()
    return any(node.range() == place for field in fields for node in parent.field_children(field))


def _value(node: SgNode) -> SgNode | None:
    return node.field("value") or node.field("right")


def _function_in(definition: SgNode) -> SgNode | None:
    """The function that it is given as its value, also inside wrappers such as `memo(...)`."""
    value = _value(definition)
    while value and value.kind() == "call_expression" and (given := value.field("arguments")):
        value = next((child for child in given.children() if child.is_named()), None)
    return value if value and _FUNCTION.fullmatch(value.kind()) else None


def _tokens(node: SgNode, top: bool = False) -> Iterator[str]:
    if node.is_leaf():
        yield node.text().replace("'", '"')
        return
    skipped = [node.field("body")]
    # A constant's value is its body, unless the value is a function with a signature of its own.
    value = _value(node) if top or node.kind() == "init_declarator" else None
    if value:
        skipped.append(value)
    places = [part.range() for part in skipped if part]
    for child in node.children():
        if child.range() not in places and not _NO_PART.fullmatch(child.kind()):
            yield from _tokens(child)
    if value and (function := _function_in(node)):
        yield from _tokens(function)
