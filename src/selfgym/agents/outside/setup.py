"""An experiment's outside agent, with its preset filled in and its settings checked."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from selfgym.agents.outside.config import AgentConfig
from selfgym.agents.outside.home import Home
from selfgym.agents.outside.installation import Installation
from selfgym.agents.outside.own_secrets import OwnSecrets
from selfgym.agents.outside.presets import PRESETS
from selfgym.agents.outside.private import CREDENTIALS, survey
from selfgym.agents.outside.proxy.calls import served_apis, wrong_api
from selfgym.agents.outside.read_home import is_kept, matches
from selfgym.core.blob import Blob
from selfgym.core.censor import Censor
from selfgym.core.credentials import (
    is_credential_file,
    secrets_in_environment,
    secrets_in_file,
    secrets_in_settings,
    small_content,
)
from selfgym.core.errors import InputError, UnusableReply
from selfgym.core.files import find_path
from selfgym.core.snapshot import HOME, MOUNT, Snapshot, blobs_of, titled
from selfgym.models.config import ModelConfig

_MEGABYTE = 1_000_000
_MOST_LISTED = 20
# OpenAI's current models take tools only through Responses, which many other servers lack.
_OPENAIS_OWN_MODEL = re.compile(r"\w+/(ft:)?(gpt-(?!oss)|o\d|codex)")


class AgentSetup:
    def __init__(self, config: AgentConfig, folder: Path, place: str, private: Mapping[Path, str]) -> None:
        """`private` has the real paths that the agent must not read, each with what it holds."""
        self.config = config
        self.place = place
        self.installation = Installation(config, folder, self.place, private)
        self.preset = preset = PRESETS[config.preset] if config.preset else None
        self.command = config.command or (preset.command if preset else ())
        # These run after each batch of `own`. A preset's own step needs the preset's own command.
        steps = (preset.after_batch if preset and not config.command else (), config.reflect)
        self.after_batch = [words for words in steps if words]
        self.variables: Mapping[str, str] = {**(preset.variables if preset else {}), **config.env}
        self.state = config.state or (preset.state if preset else ())
        self.ignore = ("__pycache__", *config.ignore, *(preset.ignore if preset else ()))
        self.instructions = config.instructions or (preset.instructions if preset else None)
        self.skills = config.skills or (preset.skills if preset else None)
        self.home_bytes = config.max_home_megabytes * _MEGABYTE
        self.secrets = OwnSecrets()
        self.secrets.add(secrets_in_settings([config.env, config.command, config.reflect]))
        self._left_out: dict[Path, str] = {}  # These paths of the first home are not given to the agent.
        # The first home's private paths depend on the umask, so they are no part of a snapshot.
        self._private_at_first: set[str] = set()
        self._harmless: set[str] = set()  # The ids of the latest home's files, which hold no secret.

    @cached_property
    def censor(self) -> Censor:
        """It knows every secret that the agent could come by. All first homes must have been read."""
        found = [*self.secrets.values, *secrets_in_environment()]
        surveyed = {**self.installation.surveyed, **self._left_out}
        paths = [path for path, reason in surveyed.items() if reason in ("", CREDENTIALS)]
        for path in (*paths, *self.installation.own_mounts):
            found += [secret.telltale for secret in secrets_in_file(path, small_content(path))]
        return Censor(found)

    @property
    def notes(self) -> list[str]:
        """What the agent is not shown."""
        hidden = dict(self._left_out)
        if self.config.isolation == "sandbox":
            hidden |= self.installation.hidden
        folder = self.installation.folder.resolve()
        names = [f"{os.path.relpath(path, folder)} ({reason})" for path, reason in hidden.items()]
        if len(names) > _MOST_LISTED:
            names[_MOST_LISTED:] = [f"and {len(names) - _MOST_LISTED:,} more"]
        advice = " Give it a key that it needs in env." if CREDENTIALS in hidden.values() else ""
        return [f"Hidden from the agent: {', '.join(names)}.{advice}"] if names else []

    def require_model(self, model_name: str) -> None:
        if self.preset and self.preset.apis.keys().isdisjoint(served_apis(model_name)):
            raise InputError(f"{self.place}: {wrong_api(next(iter(self.preset.apis)), model_name)}")

    def api_for(self, model: ModelConfig) -> str:
        """The preset's own name for the API through which it is to call this model."""
        apis = self.preset.apis if self.preset else {}
        paths = [path for path in served_apis(model.name) if path in apis]
        if "/responses" in paths and (model.api == "responses" or _OPENAIS_OWN_MODEL.match(model.name)):
            return apis["/responses"]
        return apis[paths[0]] if paths else ""

    def is_record(self, path: str) -> bool:
        """Whether this path of a snapshot holds the preset's past conversations."""
        return self.preset is not None and matches(path.removeprefix(HOME), self.preset.records)

    def require_programs(self) -> None:
        self.installation.require_no_run()
        for words in (self.command, *self.after_batch):
            self.installation.resolved(words)

    def with_first_home(self, snapshot: Snapshot) -> Snapshot:
        """Adds the folder `home` to a snapshot. That one's own files come first, and credentials stay out."""
        home = Home.of(snapshot)
        try:
            if self.config.home is not None:
                home = self._first_home(find_path(self.installation.folder, self.config.home)).updated(home)
            if home.size > self.home_bytes:
                raise InputError(
                    f"it holds {home.size:,} bytes. Raise max_home_megabytes, or mount some of it."
                )
            return _without_credentials(home).into(snapshot)
        except (InputError, UnusableReply, OSError) as error:
            raise InputError(f"{self.place}: home: {error}") from None

    def _first_home(self, folder: Path) -> Home:
        found = survey(folder.resolve(), self.installation.private, is_mount=False)
        self._left_out = {path: reason for path, reason in found if reason}
        home = Home.from_folder(folder.resolve(), self._left_out)
        self._private_at_first = home.private
        return replace(home, private=set())

    def with_marks(self, snapshot: Snapshot) -> Snapshot:
        """Replaces each secret in the agent's own files by its mark. The agent gets the secret back."""
        blobs = blobs_of(snapshot, HOME) | blobs_of(snapshot, MOUNT)
        for path, blob in sorted(blobs.items()):
            self.secrets.add(secrets_in_file(path, blob.data))
        censor = Censor(self.secrets.values)
        return snapshot.edit({path: self._censored(blob, censor) for path, blob in blobs.items()})

    def _censored(self, blob: Blob, censor: Censor) -> Blob:
        data = censor.in_file(self.secrets.marked(blob).data)
        return blob if data == blob.data else Blob(data)

    def home_to_play_in(self, snapshot: Snapshot) -> Home:
        """The snapshot's home, with its secrets put back, and its text added to the file of instructions."""
        home = Home.of(snapshot).rewritten(self.secrets.restored)
        home.private |= self._private_at_first
        if self.preset:
            home = home.updated(self.preset.additions(home))
        if not (self.instructions and snapshot.text):
            return home
        own_text = home.files[self.instructions].text.rstrip() if self.instructions in home.files else ""
        text = f"{own_text}\n\n{titled(snapshot.text)}\n".lstrip()
        return home.updated(Home({self.instructions: Blob(text.encode())}))

    def after_playing(self, snapshot: Snapshot, found: Home) -> Snapshot:
        """The snapshot with what was found in the home. Paths that are not kept stay as they were."""
        added_to = self.instructions if snapshot.text else None  # That text must not be added twice.

        @cache
        def follows_agent(path: str) -> bool:
            return path != added_to and is_kept(path, self.state, self.ignore)

        unchanged = Home.of(snapshot).only(lambda path: not follows_agent(path))
        kept = _without_credentials(found.only(follows_agent))
        harmless = self._harmless
        kept = kept.rewritten(lambda blob: blob if blob.id in harmless else self._censored(blob, self.censor))
        self._harmless = {blob.id for blob in kept.files.values()}
        kept.private -= self._private_at_first
        return unchanged.updated(kept).into(snapshot)


def _without_credentials(home: Home) -> Home:
    secret = {path for path, blob in home.files.items() if is_credential_file(path, blob.data)}
    return home.only(lambda path: path not in secret)
