"""Fields that several operations take."""

import posixpath
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

MAX_NAME_LENGTH = 1000


def _from_the_root(path: str) -> str:
    path = posixpath.normpath(path.replace("\\", "/"))
    if f"{path}/".startswith(("/", "../")) or path[1:3] == ":/":
        raise ValueError("a path starts at the repository's root, as in src/app.py")
    return path


Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_NAME_LENGTH)]
Path = Annotated[Name, AfterValidator(_from_the_root)]
