import pytest

from bot.rules.agent_scopes import home_of, read_scope
from bot.rules.text import read_text

CLAUDE = ".claude/rules/a.md"
CURSOR = ".cursor/rules/a.mdc"
COPILOT = ".github/instructions/a.instructions.md"


def scope(path, frontmatter):
    return read_scope(path, f"---\n{frontmatter}\n---\nText.\n")


@pytest.mark.parametrize(
    ("path", "frontmatter", "paths"),
    [
        (CURSOR, "globs: *.sql,*.psql", "**/*.sql **/*.psql"),
        (CURSOR, "description: a: b\nglobs: src/*.{ts, tsx}, a/", "src/*.ts src/*.tsx a/**"),
        (CURSOR, 'globs: "*.c", "*.h"  # C only\nalwaysApply: false', "**/*.c **/*.h"),
        (CURSOR, "globs: [*.c, ./main.h]", "**/*.c main.h"),
        (CURSOR, "Globs:\n  - **/*.c\n  # headers\n  - 'Makefile'", "**/*.c **/Makefile"),
        (CURSOR, "globs: {a,b/{c,d}}/**.py", "a/*.py b/c/*.py b/d/*.py"),
        (CURSOR, "globs: src\\api\\*.cs", "src/api/*.cs"),
        (CURSOR, "globs: **/*", "**/*"),
        (COPILOT, "applyTo: '**/*.[Tt]ests.ps1'", "**/*.Tests.ps1 **/*.tests.ps1"),
        (COPILOT, 'applyTo: "lib/**,*.py,v[1-2]/x"', "lib/** **/*.py v1/x v2/x"),
        (CLAUDE, 'paths:\n  - "*.py"\n  - "/*.md"', "**/*.py *.md"),
        (CLAUDE, "paths: lib/**, /bin/**, src/api/**", "**/lib/** bin/** src/api/**"),
        (CLAUDE, "paths: ['app/\\[id\\]/*.ts', src/*]", "app/[id]/*.ts src/**"),
        (CLAUDE, "paths: Makefile", "**/Makefile **/Makefile/**"),
        (".clinerules/a.md", "paths: ['*.py']", "*.py"),
        (".windsurf/rules/a.md", "trigger: glob\nglobs: *.go", "**/*.go"),
        (".kiro/steering/a.md", "inclusion: fileMatch\nfileMatchPattern: 'a/*'", "a/*"),
        (f"web/{CURSOR}", "globs: *.ts, web/src/**", "web/**/*.ts web/src/**"),
        (f"web/{CURSOR}", "alwaysApply: true", "web/**"),
        ("web/AGENTS.md", "paths: other/**", "web/**"),
        ("web/.junie/AGENTS.md", "", "web/**"),
        ("web/.omp/RULES.md", "", "web/**"),
    ],
)
def test_patterns_mean_what_their_format_says(path, frontmatter, paths):
    found = scope(path, frontmatter)
    assert (found.mode, found.paths) == ("paths", tuple(paths.split()))


@pytest.mark.parametrize(
    ("path", "frontmatter", "mode"),
    [
        (CURSOR, "globs: *.py\nalwaysApply: True", "always"),
        (CURSOR, "description: Releases\nglobs:\nalwaysApply: false", "description"),
        (CURSOR, 'description: ""\nglobs: []', "manual"),
        (COPILOT, "applyTo: '**'", "always"),
        (COPILOT, "description: Releases", "description"),
        (CLAUDE, "description: Releases", "always"),
        (".windsurf/rules/a.md", "trigger: model_decision", "description"),
        (".omp/rules/a.md", "description: Tone\ncondition: delve", "description"),
        (".omp/rules/a.md", "alwaysApply: true", "always"),
        (".augment/rules/a.md", 'type: "manual"', "manual"),
    ],
)
def test_modes(path, frontmatter, mode):
    found = scope(path, frontmatter)
    assert (found.mode, found.paths, found.body) == (mode, (), "Text.\n")


@pytest.mark.parametrize(
    ("patterns", "reason"),
    [
        ("src/**, !src/old/**", '"!src/old/**" needs more than * and **'),
        ("\n  - a/**\n  - !b/**", '"!b/**" needs more than * and **'),
        ("v?.py", '"v?.py" needs more than * and **'),
        ("../a/**", "names no path in the repository"),
        ("{a,b}" * 40, "more than 256 patterns"),
        ("x[a-\u4e00]", "needs more than * and **"),
    ],
)
def test_a_scope_that_cannot_be_kept_names_the_cause(patterns, reason):
    found = scope(CURSOR, f"globs: {patterns}")
    assert found.mode == "unclear"
    assert reason in found.reason


def test_files_as_people_save_them():
    saved = b"\xef\xbb\xbf\r\n--- \r\n\r\n  PATHS : '*.py'\r\n---\r\nText.\r\n"
    assert read_scope(CLAUDE, read_text(saved)) == scope(CLAUDE, "paths: '*.py'")
    assert read_scope(CLAUDE, "---\nA divider above.\n---\n").body.startswith("---\nA divider")
    assert "first line" in read_scope(CLAUDE, "# Title\n---\npaths: a/**\n---\nText.").reason


@pytest.mark.parametrize(
    ("path", "folder"),
    [
        (".claude/CLAUDE.md", ""),
        (".github/workflows/AGENTS.md", ".github/workflows"),
        ("a/.github/copilot-instructions.md", "a"),
        ("a/b/.cursorrules", "a/b"),
        (".cursor/rules/web/AGENTS.md", ""),
    ],
)
def test_the_folder_that_a_file_speaks_for(path, folder):
    assert home_of(path)[0] == folder


@pytest.mark.parametrize(
    ("typed", "paths"),
    [
        ("app/[locale]/**", ("app/[locale]/**",)),
        ("app/[[...slug]]/[id].tsx", ("app/[[...slug]]/[id].tsx",)),
        ("app/{[id],new}/*.ts", ("app/[id]/*.ts", "app/new/*.ts")),
        ("src/[ab]/*.[ch]", ("src/a/*.c", "src/a/*.h", "src/b/*.c", "src/b/*.h")),
        ("v/[1-2]/**", ("v/1/**", "v/2/**")),
    ],
)
def test_brackets_around_a_whole_name_are_part_of_it(typed, paths):
    assert read_scope(".claude/rules/a.md", f'---\npaths: ["{typed}"]\n---\n').paths == paths
