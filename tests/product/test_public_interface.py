"""What was released keeps working: the public interface."""

import inspect
import json
from pathlib import Path

from support.cli import selfgym as command
from support.runs import games, run
from support.stored import TABLES

import selfgym
from selfgym.cli import app
from selfgym.core.environment import Briefing
from selfgym.core.plugins import find_plugin
from selfgym.experiment.load import presets
from selfgym.experiment.settings import file_schema
from selfgym.games.registry import GAMES
from selfgym.learners.registry import LEARNERS
from selfgym.models.local.options import LocalOptions

HERE = Path(__file__).parent
MADE_BY_SELFGYM = (
    *("AbResult", "GateResult", "ImproveResult", "SkillResult"),
    *("Experience", "Lab", "Prompt", "Run", "Trajectory", "Turn", "UpdateSizes"),
)


def _signature(function):
    marks = {inspect.Parameter.KEYWORD_ONLY: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    parameters = inspect.signature(function).parameters.values()
    return ", ".join(f"{marks.get(p.kind, '')}{p.name}{'?' * (p.default is not p.empty)}" for p in parameters)


def _python():
    for name in selfgym.__all__:
        thing = getattr(selfgym, name)
        is_error = isinstance(thing, type) and issubclass(thing, Exception)
        yield name if is_error or name in MADE_BY_SELFGYM else f"{name}({_signature(thing)})"


def _members(folder):
    """The manual shows only some of these, and only those are pinned."""
    yield from (f"Trajectory.briefing.{name}" for name in Briefing.__struct_fields__)
    yield from (f"Run.{name}" for name in vars(selfgym.load(folder)))
    for name in selfgym.__all__:
        thing = getattr(selfgym, name)
        yield from (f"{name}.{field}" for field in getattr(thing, "__dataclass_fields__", ()))
        for member, value in vars(thing).items() if isinstance(thing, type) else ():
            yield f"{name}.{member}" + (f"({_signature(value)})" if inspect.isfunction(value) else "")


def _commands(group, path):
    for name in group.list_commands(None) if hasattr(group, "commands") else ():
        yield from _commands(group.get_command(None, name), f"{path} {name}")
    yield from (f"{path} {flag}" for item in group.params for flag in (*item.opts, *item.secondary_opts))


def _options():
    for kind, registry in (("game", GAMES), ("learner", LEARNERS)):
        for name in registry:
            parameters = inspect.signature(find_plugin(kind, name, registry, HERE, "")).parameters.values()
            own = [item for item in parameters if item.name not in ("seed", "mode", "experiment_folder")]
            yield f"{kind} {name}"
            yield from (f"{kind} {name}: {item.replace(annotation=item.empty)}" for item in own)


def _keys():
    schema = file_schema()
    for table in (schema, *schema["$defs"].values()):
        for key, entry in table["properties"].items():
            yield f"{table['title']}: {key}" + (
                f"={json.dumps(entry['default'])}" if "default" in entry else ""
            )
    yield from (f"LocalOptions: {key}" for key in LocalOptions.model_fields)
    yield from (f"preset {name}" for name in presets())


def _outputs(folder):
    found = run(games(learners=["frozen", "history"]), folder)
    yield from (f"export {name}: {column}" for name in TABLES for column in getattr(found, name).columns)
    prompt = json.loads(command("export", folder, "prompts").stdout.splitlines()[0])
    yield from (f"export prompts: {column}" for column in prompt)
    planned = ("plan", "--game", "trust", "--learner", "frozen", "--model", "scripted/random")
    overall = json.loads(command("stats", folder, "--overall", "--json").stdout)[0]
    yield from (f"stats --overall --json: {key}" for key in overall)
    spending = json.loads(command("stats", folder, "--spending", "--json").stdout)[0]
    yield from (f"stats --spending --json: {key}" for key in spending)
    for arguments in (("stats", folder), ("compare", folder), planned):
        printed = json.loads(command(*arguments, "--json").stdout)
        keys = printed[0] if isinstance(printed, list) else printed
        yield from (f"{arguments[0]} --json: {key}" for key in keys)


def interface(folder):
    commands = _commands(app, "selfgym")
    return sorted({*_python(), *commands, *_options(), *_keys(), *_outputs(folder)})


def test_the_public_interface_is_the_pinned_one(tmp_path):
    """Add a line for what is new. Removing or changing one breaks users' programs, or their stored runs."""
    current, pinned = set(interface(tmp_path)), set((HERE / "interface.txt").read_text().splitlines())
    assert current - pinned == set()
    assert pinned - current - set(_members(tmp_path)) == set()
