"""Made-up deliveries, for bad input and for scale."""

import hmac
import json

SECRET = "the-webhook-secret-of-the-tests"


def signed(body, event="push", secret=SECRET):
    signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
    return {
        "Content-Type": "application/json",
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": "one",
        "X-Hub-Signature-256": f"sha256={signature}",
    }


def push(org, repo_id=1, **more):
    repository = {"id": repo_id, "name": "web", "owner": {"login": org}, "default_branch": "main"}
    return json.dumps({"ref": "refs/heads/main", "repository": repository, **more}).encode()
