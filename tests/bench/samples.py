"""Rule files of an ordinary size."""


def team_file(count, topic, version=1):
    text = (
        "Validate input where it enters the system, name the field in the error, and keep the "
        "handler free of business logic so that it can be tested without a server."
    )
    return "".join(f"## {topic} {n}\n{text} Version {version}.\n\n" for n in range(count))


def trigger_files(count):
    shapes = (
        r"legacy_client_{n}|deprecatedHelper{n}\(",
        r"\bworkaround {n}\b|temporar(?:y|ily) disabl\w+ check {n}",
        r"console\.(?:log|debug){n}\s*\(",
        r"(?<!no )force[- ]push(?=.*branch {n})",
        r"\b(?:drop|truncate)\s+table\s+t{n}\b",
    )
    return {
        f".forgejo/triggers/t{n}.md": (
            f"---\nname: t{n}\ntrigger: '{shapes[n % 5].format(n=n)}'\n---\nDo not do that.\n"
        )
        for n in range(count)
    }


AGENT_TEXT = (
    "I read the handler and its tests, and the failure comes from the cache returning a stale "
    "entry after the settings change. I will add a test that shows it, then clear the entry in "
    "the place where the settings are saved, and run the whole suite again. "
) * 9
