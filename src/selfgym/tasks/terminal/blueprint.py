"""How a task describes one machine: a table of task.toml, and a folder that may hold a Dockerfile."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from selfgym.machines.container import ImageSource
from selfgym.machines.files import File, files_under
from selfgym.tasks.terminal import dockerfile
from selfgym.tasks.terminal.config import MachineTable
from selfgym.tasks.terminal.stand_in import StandIn, plan_stand_in

_SYNTAX = re.compile(rb"\A(?:#[ \t]*\w+[ \t]*=.*\n)*?#[ \t]*syntax[ \t]*=[ \t]*(\S+)", re.IGNORECASE)


@dataclass(frozen=True)
class Blueprint:
    table: MachineTable
    folder: str  # This is a folder of the task, such as "environment/".
    context: Mapping[str, File]
    instructions: Sequence[dockerfile.Instruction]

    @classmethod
    def read(cls, table: MachineTable, files: Mapping[str, File], folder: str, place: str) -> "Blueprint":
        context = files_under(files, folder)
        text = context.get("Dockerfile", File(b"")).data.decode("utf-8-sig", errors="replace")
        instructions = dockerfile.parse(text.replace("\r\n", "\n"), f"{place}/{folder}Dockerfile")
        return cls(table, folder, context, instructions)

    @property
    def has_image(self) -> bool:
        return bool(self.table.docker_image or self.instructions)

    @property
    def loose_files(self) -> Mapping[str, File]:
        """With a published image and no Dockerfile, the folder's files go into the working folder."""
        return self.context if self.table.docker_image and not self.instructions else {}

    @cached_property
    def stand_in(self) -> StandIn:
        """How the built-in sandbox sets the machine up. It raises InputError if the sandbox cannot."""
        return plan_stand_in(self.table, self.instructions, self.context, self.folder)

    @cached_property
    def source(self) -> ImageSource:
        """Where an engine gets the image. As in Harbor, a published one comes before the Dockerfile."""
        if self.table.docker_image:
            return ImageSource(published=self.table.docker_image)
        bases = {(name, platform): None for _, name, platform in self.named_images()}
        syntax = _SYNTAX.match(self.context["Dockerfile"].data)
        return ImageSource(
            context=self.context,
            bases=list(bases),
            frontend=syntax[1].decode(errors="replace") if syntax else "",
            build_seconds=self.table.build_timeout_sec,
        )

    def named_images(self) -> Iterator[tuple[dockerfile.Instruction, str, str]]:
        """Yield each instruction that names an image, with its name and its platform if it has one."""
        arguments: dict[str, str] = {}
        stages = {"scratch"}
        has_begun = False
        for step in self.instructions:
            words = dockerfile.split(step.text)
            if step.keyword == "ARG" and not has_begun:
                arguments |= dockerfile.assignments(step.text, arguments)
            named = [step.flags.get("from", ""), *re.findall(r"\bfrom=([^,]+)", step.flags.get("mount", ""))]
            for word in words[:1] if step.keyword == "FROM" else named:
                name = dockerfile.expand(word, arguments)
                if name and name.lower() not in stages and not name.isdigit():
                    yield step, name, dockerfile.expand(step.flags.get("platform", ""), arguments)
            if step.keyword == "FROM":
                has_begun = True
                stages.update(word.lower() for word in words[2:3])
