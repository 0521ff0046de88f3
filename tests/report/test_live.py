"""`selfgym view`, in real Chromium, beside a run that is going on."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect
from support.browser import needs_chromium, viewing, visit
from support.cli import selfgym
from support.learning import Student, lesson, skill, writer
from support.players import wanderer
from support.runs import games, piped, run, stat, until, written
from support.server import Raw, Server, sse
from support.stored import unpacked

from selfgym import InputError, RunStopped, load
from selfgym.cli import app
from selfgym.models.remote import channel, retries, transport
from selfgym.report.records.status import status_record
from selfgym.store.database import Database
from selfgym.store.reader import read_conditions
from selfgym.store.schema import WHOLE_FOLDER


class Provider:
    """It answers `allowed` calls. After that it keeps callers waiting, or fails if it is down."""

    def __init__(self, allowed):
        self.allowed, self.is_down = allowed, False

    async def __call__(self, body):
        while self.allowed <= 0:
            if self.is_down:
                return Raw(503, "The model is overloaded.")
            await asyncio.sleep(0.01)
        self.allowed -= 1
        return wanderer(body)


@needs_chromium
def test_the_view_tells_the_truth_through_an_outage_and_a_kill(page, tmp_path):
    provider, out, status = Provider(allowed=18), tmp_path / "the run", page.locator("#status")
    with Server(provider) as server:
        experiment = games(server, model={"price": {"input": 1, "output": 1}})
        file = written(experiment, tmp_path / "x.toml")
        with piped("run", file, "--out", out) as running:
            try:
                until(lambda: provider.allowed <= 0, running)
                with viewing(out) as (viewer, url):
                    visit(page, f"{url}#/episodes")
                    expect(status).to_contain_text(re.compile(r"running[1-9] of 10 episodes.*\$[\d.]+ spent"))
                    provider.is_down = True
                    expect(status).to_contain_text(re.compile("retrying.*503"))
                    page.locator("#list tr", has_text="under way").first.locator("a").click()
                    expect(page.locator("#panes")).to_contain_text("under way")
                    page.locator("#terms summary").click()

                    running.kill()
                    expect(status).to_contain_text("dead")
                    expect(status.locator("pre")).to_contain_text(f"-m selfgym run {file} --out '{out}'")
                    expect(page.locator("#panes")).to_contain_text("missing")

                    provider.allowed = 1_000
                    run(experiment, out)
                    expect(status).to_contain_text("finished10 of 10 episodes")
                    expect(page.locator("#panes")).not_to_contain_text("missing")
                    expect(page.locator("#terms")).to_have_attribute("open", "")

                    viewer.send_signal(signal.SIGINT)
                    expect(status).to_contain_text("not connected")
                    page.get_by_role("link", name="Tables").click()
                    expect(page.locator("h1")).to_have_text("Not connected")
                with viewing(out):  # It takes the same port, so the page goes on by itself.
                    expect(page.locator("h1")).to_have_text("Tables")
            finally:
                running.kill()


class Failing:
    """After some replies it fails in the way that is asked for."""

    def __init__(self, allowed):
        self.allowed, self.failure = allowed, None

    async def __call__(self, body):
        while self.allowed <= 0 and self.failure is None:
            await asyncio.sleep(0.01)
        self.allowed -= 1
        return self.failure or Student()(body)


@needs_chromium
def test_each_failure_of_a_provider_is_named_and_the_command_goes_on_from_a_fresh_shell(
    page, tmp_path, monkeypatch
):
    monkeypatch.setattr(channel, "SILENT_SECONDS", 0.5)
    monkeypatch.setattr(transport, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(retries, "LONGEST_WAIT", 0.5)
    provider, status, out = Failing(allowed=10), page.locator("#status"), tmp_path / "out"

    def command():
        return app(sys.argv[1:], standalone_mode=False)

    with ThreadPoolExecutor(1) as thread, ExitStack() as stack:
        with Server(provider) as server:
            decide = {"worth": 0.05, "max_episodes": 40}
            experiment = lesson(tmp_path, server, [writer("slight", skill(0.45))], test=200, decide=decide)
            experiment["model"] |= {"concurrency": 1, "retries": 60}
            flags = [written(experiment, tmp_path / "x.toml"), "--out", out, "--set", "budget.tokens=9000"]
            monkeypatch.setattr(sys, "argv", ["selfgym", "run", *map(str, flags), "--no-report"])
            running = thread.submit(command)
            until(lambda: provider.allowed <= 0)
            visit(page, stack.enter_context(viewing(out))[1])
            expect(status).to_contain_text(re.compile(r"waiting.*openai/mock at .* no reply for \d+ s"))
            expect(status).not_to_contain_text(" left")
            expect(page.locator("#verdicts .pill")).to_have_text("still open")
            expect(page.locator("#advice")).not_to_contain_text("same command")
            provider.failure = Raw(200, sse({"choices": [{"delta": {"content": "Ans"}}]}), drop=True)
            expect(status).to_contain_text(re.compile("retrying.*openai/mock at .* gave"))
            provider.failure = Raw(429, {"error": {"message": "Too many requests."}})
            expect(status).to_contain_text("429: Too many requests.")
        expect(status).to_contain_text("the connection was refused")

        with Server(Student(), port=server.port), pytest.raises(RunStopped):
            running.result()
        with pytest.raises(InputError, match="cannot be reached"):
            command()
        expect(status).to_contain_text(
            re.compile(r"stopped\d+ of \d+ episodes.*budget of 9,000.*A later start failed", re.S)
        )
        expect(page.locator("#advice")).to_contain_text("Run the same command")

        resume, held = status.locator("pre").text_content(), []
        assert "tokens=9000" not in resume
        page.route("**/overview*", lambda route: held.append(route))  # The statistics are slow to come.
        with Server(Student(), port=server.port):
            fresh = {name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ}
            subprocess.run(["/bin/sh", "-c", resume], env=fresh, cwd="/", check=True, capture_output=True)
        expect(status).to_contain_text(re.compile("at its cap.*out of date"))
        page.unroute("**/overview*")
        expect(page.locator("#verdicts .pill")).to_have_text("at its cap")
        expect(page.locator("#stale")).to_have_count(0)
        expect(page.locator("#advice")).to_contain_text(stat(load(out))["advice"])


@needs_chromium
def test_a_stopped_run_says_why_and_counts_no_missing_episode_as_failed(page, tmp_path):
    with Server(wanderer) as server, pytest.raises(RunStopped):
        run(games(server, budget={"tokens": 1}), tmp_path)
    with viewing(tmp_path) as (_, url):
        visit(page, f"{url}#/episodes?show=failures")
        expect(page.locator("#status")).to_contain_text(re.compile("stopped.*budget.*same command", re.S))
        expect(page.locator("#matches")).to_have_text("0 episodes")
        page.get_by_role("link", name="Answer").click()
        expect(page.locator("#warnings")).to_contain_text("not finished")


def test_the_viewer_answers_only_to_its_own_name(tmp_path):
    run(games(), tmp_path)
    with viewing(tmp_path) as (_, url):
        assert url.startswith("http://127.0.0.1:")
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(urllib.request.Request(url, headers={"Host": "elsewhere.test"}))
        index, chains = (json.load(urllib.request.urlopen(url + route)) for route in ("index", "chains"))
        episode = json.load(urllib.request.urlopen(f"{url}episode?key={index['rows'][0][0]}"))
        assert episode["steps"][0]["observation"].startswith("Round 1")
        timeline = json.load(urllib.request.urlopen(f"{url}timeline?key={chains[0]}"))
        assert len(timeline["updates"]) == 4
    with viewing(tmp_path, "--host", "127.0.0.2") as (_, url):
        assert json.load(urllib.request.urlopen(f"{url}state"))["phase"] == "finished"
        assert url.startswith("http://127.0.0.2:")


def status_of(folder):
    with read_conditions(folder) as readers:
        return status_record(readers)


def test_the_stored_command_has_no_secret_that_its_flags_had(tmp_path):
    with Server(wanderer) as server:
        flags = ["--game=trust", "--learner=history", "--model=openai/mock", "--set", "budget.tokens=1"]
        flags += ["--base-url", server.url.replace("//", "//me:hunter2@")]
        flags += ["--set", "model.options.access_token=sk-4f9a1c77e2b35d08"]
        flags += ['--set=model.options.user={password="rosebud"}']
        selfgym("run", *flags, "--no-report", "--out", tmp_path, status=1)
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert [secret for secret in (b"hunter2", b"sk-4f9a", b"rosebud") if secret in stored] == []
    shown = "--base-url '[hidden]' --set 'model.options.access_token=[hidden]'"
    assert shown in status_of(tmp_path)["command"]


def test_a_later_command_that_finished_is_not_offered_to_resume_the_run(tmp_path):
    with Server(wanderer) as server:
        with pytest.raises(RunStopped):
            run(games(server, budget={"tokens": 1}), tmp_path)
        selfgym("snapshot", "eval", tmp_path, "history", "--episodes=1", "--set=budget.tokens=10000000")
    status = status_of(tmp_path)
    assert (status["phase"], status["command"], status["figures"]) == ("stopped", "", [])


@needs_chromium
def test_an_episode_that_has_failed_is_not_said_to_be_under_way(page, tmp_path):
    async def respond(body):
        if len(server.requests) == 1:
            return Raw(400, "This prompt is too long for the model's context length.")
        return await provider(body)

    provider, out = Provider(allowed=0), tmp_path / "run"
    with Server(respond) as server:
        file = written(
            games(server, model={"concurrency": 1}, schedule={"batch_size": 2}), tmp_path / "x.toml"
        )
        with piped("run", file, "--out", out) as running:
            try:
                until(lambda: len(server.requests) > 1, running, 20)
                with viewing(out) as (_, url):
                    visit(page, f"{url}#/episodes")
                    outcomes = page.locator("#list td[data-name=result]").all_text_contents()
                    assert sorted(outcomes) == ["missing", "under way"]
            finally:
                running.kill()
                provider.is_down = True


def test_the_viewers_own_threads_do_not_make_a_dead_run_look_alive(tmp_path):
    unpacked("games", tmp_path)
    with closing(Database(tmp_path, write=True)) as database:
        database.set_meta(WHOLE_FOLDER, "being written", True)  # This is what a kill leaves.
        database.keep_migration()
    with ThreadPoolExecutor(3) as threads:
        assert {status["phase"] for status in threads.map(status_of, [tmp_path] * 200)} == {"dead"}
