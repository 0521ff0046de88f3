"""What a comparison's page says of the skills that reached the model. The servers are scripts."""

import re

import pytest
from playwright.sync_api import expect
from support.browser import needs_chromium, visit
from support.first_page import rows_of
from support.gating import follower, skill, write
from support.players import code_questions, system_of
from support.server import Server

import selfgym

pytestmark = [needs_chromium, pytest.mark.sandbox, pytest.mark.usefixtures("in_tmp_path")]
# It lists its skill, and sends the text only if the model asks for it. A shell starts faster than Python.
LOADER = r"""
ask() {
    body='{"model": "own", "messages": [{"role": "system", "content": "'"${1//$'\n'/\\n}"'"}]}'
    [[ $OPENAI_BASE_URL =~ //(.*):([0-9]+)(.*) ]]
    exec 3<> "/dev/tcp/${BASH_REMATCH[1]}/${BASH_REMATCH[2]}"
    printf 'POST %s/chat/completions HTTP/1.0\r\nContent-Length: %s\r\n\r\n%s' \
        "${BASH_REMATCH[3]}" ${#body} "$body" >&3
    read -rd '' reply <&3
}
[[ -f ~/skills/pdf/SKILL.md ]] && read -rd '' text < ~/skills/pdf/SKILL.md
ask "Skills: ${text%%##*}"
[[ $reply == *Load.* ]] && ask "$text"
echo "Answer: none"
"""


def test_a_skill_that_is_loaded_only_in_the_last_5_of_68_episodes_has_reached_the_model(page, tmp_path):
    listings = []

    def respond(body):
        listings.extend([body] if system_of(body).startswith("Skills: ---") else [])
        return "Load." if len(listings) > 63 and listings[-1] is body else "No."

    write(tmp_path, {"skills/pdf/SKILL.md": skill("pdf", "Forms have fields that can be filled.")})
    with Server(respond) as server:
        settings = {
            "model": {"name": "openai/mock", "base_url": server.url},
            "agent": {"command": ["bash", "-c", LOADER], "skills": "skills"},
            "tasks": {"sources": [str(code_questions(tmp_path / "q.jsonl", 68))]},
        }
        result = selfgym.ab(settings, "none", "skills", "out", margin=0.001, max_episodes=68)
    assert (len(listings), result.changed_files[0]["share"]) == (68, pytest.approx(5 / 68))
    visit(page, (tmp_path / "out/report.html").as_uri())
    assert [row[2] for row in rows_of(page, "#sides")] == [
        "listed in 100% of episodes, and its change sent in 7%"
    ]
    expect(page.locator("main")).not_to_contain_text("never reached")


def test_a_skill_is_not_loaded_because_it_shares_a_line_with_one_that_is(page, tmp_path):
    files = {f"skills/{name}/SKILL.md": skill(name, f"Answer: {name}") for name in ("pdf", "zip")}
    write(tmp_path, files | {"q.csv": "question,answer\nOne about pdf,pdf\nTwo about pdf,pdf\n"})
    with Server(follower) as server:
        model = {"name": "openai/mock", "base_url": server.url}
        settings = {"model": model, "agent": {"load_skills": "on demand"}, "tasks": {"sources": ["q.csv"]}}
        selfgym.ab(settings, "none", "skills", "out", worth=0.5)
    visit(page, (tmp_path / "out/report.html").as_uri())
    assert [(path, reach) for path, _, reach in rows_of(page, "#sides")] == [
        ("skills/pdf/SKILL.md", "listed in 100% of episodes, and its change sent in 100%"),
        ("skills/zip/SKILL.md", "listed in 100% of episodes, and never loaded"),
    ]
    expect(page.locator("#warnings")).to_have_text(
        re.compile("These were listed and never loaded.*: skills/zip")
    )
