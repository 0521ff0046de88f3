"""What is taken for a secret, and what is not."""

import pytest

from selfgym.core.credentials import is_credential_file, secrets_in_file
from selfgym.experiment.secrets import storable

NOISE = "4f9a1c77e2b35d08c6d1"


@pytest.mark.parametrize(
    ("setting", "stored"),
    [
        ({"TAVILY_KEY": "word"}, {"TAVILY_KEY": "[hidden]"}),
        ({"clientSecret": "a b"}, {"clientSecret": "[hidden]"}),
        ({"URL": "amqp://me:p%40ss@host/x"}, {"URL": "amqp://me:[hidden]@host/x"}),
        ({"DSN": f"https://{NOISE}@host/1"}, {"DSN": "https://[hidden]@host/1"}),
        ({"HOOK": f"https://host/services/{NOISE}"}, {"HOOK": "https://host/services/[hidden]"}),
        ({"DB": "host=db password=pw dbname=x"}, {"DB": "host=db password=[hidden] dbname=x"}),
        (["--api-key", "x", "--model", "m"], ["--api-key", "[hidden]", "--model", "m"]),
        (["-H", "Authorization: Bearer abc"], ["-H", "Authorization: Bearer [hidden]"]),
        ("run --token 'a b' go", "run --token '[hidden]' go"),
        ({"A_KEY": NOISE, "words": [NOISE]}, {"A_KEY": "[hidden]", "words": ["[hidden]"]}),
    ],
)
def test_a_secret_is_taken_out_of_a_setting_and_the_rest_stays(setting, stored):
    assert storable(setting) == stored
    assert storable(stored) == stored


def test_harmless_settings_stay():
    settings = {
        "sort_key": "created_at",
        "api_key_env": "MY_API_KEY",
        "env": {"USE_AUTH": "true", "GOOGLE_APPLICATION_CREDENTIALS": "{home}/key.json", "MONKEY": "x1"},
        "command": ["run", "--max-token", "4096", "--api-key", "$OPENAI_API_KEY", "--no-auth", "--fast"],
        "sources": ["sk-learn-questions-2024.jsonl"],
        "prompt": "Answer key: {answer}. The key: think first.",
        "name": "anthropic/claude-sonnet-4-20250514",
    }
    assert storable(settings) == settings


def test_ordinary_code_and_examples_hold_no_secret():
    text = b'key = os.environ["API_KEY_2"]\ntoken = next_token\n# Use postgres://user:password@host/db.'
    assert secrets_in_file("main.py", text) == []
    assert not any(map(is_credential_file, [".env.example", "secrets.py", "ca.pem", ".env/bin/python"]))
