"""The house conventions that one seed's tasks share, and the handbook that records them."""

import re
from dataclasses import dataclass
from datetime import date

from selfgym.core.rng import Rng

# Words in capitals are placeholders, both here and in the handbook.
OPTIONS = {
    "results": [
        f"{folder}/{name}"
        for folder in ("outbox", "handoff", "deliveries", "done", "var/out")
        for name in ("TICKET-NAME", "NAME.TICKET", "TICKET/NAME", "NAME_TICKET")
    ],
    "separator": [";", "|", "\t", ","],
    "footer": ["# rows: COUNT", "-- COUNT rows --", "END COUNT", "(lines=COUNT)"],
    "ignored": ["probe-", "canary-", "synth-", "drill-"],
    "dates": ["DD.MM.YYYY", "YYYY.MM.DD", "MM-DD-YYYY", "YYYY_MM_DD", "DD_MM_YYYY"],
    "sizes": ["1024 up K", "1000 up kB", "1024 down KiB", "1000 down k"],
    "missing": ["NONE", "n/a", "unknown", "(nil)"],
    "backups": ["PATH.orig", "PATH.TICKET.bak", ".before/PATH", "attic/TICKET/PATH"],
    "journal": [
        f"{file} {line}"
        for file in ("CHANGES", "WORKLOG", "journal.txt", "ops-diary.txt")
        for line in ("[TICKET] TEXT", "TICKET: TEXT", "* TEXT (TICKET)", "TICKET | TEXT")
    ],
    "trash": [".trash/PATH", "retired/TICKET/PATH", "bin-later/PATH", ".removed/TICKET/PATH"],
    "holds": [".hold", ".frozen", ".pinned", ".no-touch"],
    "commits": ["[TICKET] TEXT", "TICKET: TEXT", "TEXT (TICKET)", "TEXT, refs TICKET"],
    "branches": ["work/TICKET", "fix/TICKET", "TICKET-patch", "tickets/TICKET"],
    "tags": ["vVERSION", "rel-VERSION", "release/VERSION", "ship-VERSION"],
    "switches": ["yes no", "on off", "enabled disabled", "Y N"],
    "durations": ["1000 ms", "1 s", "1 sec", "1000 msec"],
    "usage": ["3", "9", "12", "64", "78"],
}
PAGES = {
    "deliveries": ("results", "separator", "footer", "ignored"),
    "values": ("dates", "sizes", "missing", "switches", "durations"),
    "changing-files": ("backups", "journal", "trash", "holds"),
    "code": ("commits", "branches", "tags", "usage"),
}
SEPARATORS = {";": "a semicolon", "|": "a vertical bar", "\t": "a tab", ",": "a comma"}
AMENDED_RULES = 3


@dataclass(frozen=True)
class House:
    choices: dict[str, str]

    def __getitem__(self, rule: str) -> str:
        return self.choices[rule]

    def date(self, day: date) -> str:
        year, month, number = day.isoformat().split("-")
        return self["dates"].replace("YYYY", year).replace("MM", month).replace("DD", number)

    def size(self, count: int) -> str:
        unit, rounding, suffix = self["sizes"].split()
        return f"{-(-count // int(unit)) if rounding == 'up' else count // int(unit)}{suffix}"

    def switch(self, on: bool) -> str:
        return self["switches"].split()[not on]

    def duration(self, seconds: int) -> str:
        factor, suffix = self["durations"].split()
        return f"{seconds * int(factor)}{suffix}"

    def sign(self, rule: str) -> str:
        """A pattern for the values that a rule governs, by which the verifier sees that it was missed."""
        return {
            "dates": re.sub("[YMD]", r"\\d", re.escape(self["dates"])),
            "sizes": rf"\d{self['sizes'].split()[2]}\b",
            "missing": re.escape(self["missing"]),
            "switches": rf"\b({self.switch(True)}|{self.switch(False)})\b",
            "durations": rf"\d{self['durations'].split()[1]}\b",
        }[rule]

    def rules(self) -> dict[str, str]:
        unit, rounding, _ = self["sizes"].split()
        journal, entry = self["journal"].split(" ", 1)
        return {
            "results": f"A report or archive that a ticket asks for is saved as `/app/{self['results']}.txt` "
            "(an archive ends in `.tar.gz` instead). NAME is the name that the ticket gives it.",
            "separator": "A report has one row a line and no header. "
            f"Its fields are separated by {SEPARATORS[self['separator']]}.",
            "footer": f"The last line of a report is `{self['footer']}`, where COUNT is the number of rows.",
            "ignored": f"Accounts whose names start with `{self['ignored']}` are our own test traffic. "
            "Their records are left out of every report, totals included. All other accounts are real.",
            "dates": f"Dates in reports and in repaired data are written `{self['dates']}`.",
            "sizes": f"Sizes in reports are in whole units of {unit} bytes, rounded {rounding} after any "
            f"adding up: 5500 bytes is `{self.size(5500)}`.",
            "missing": f"In reports and in repaired data, an absent value is written `{self['missing']}`.",
            "switches": f"In configuration files a switch is `{self.switch(True)}` or "
            f"`{self.switch(False)}`.",
            "durations": "In configuration files all durations use one unit: "
            f"two minutes is `{self.duration(120)}`.",
            "backups": f"Before you change a file's content, copy it to `/app/{self['backups']}`. "
            "Files in a git repository and the journal need no copy.",
            "journal": "A ticket that changes the content, mode or place of an existing file outside a git "
            f"repository, or removes one, adds one line to the end of `/app/{journal}`, "
            f"in the form `{entry}`.",
            "trash": f"Nothing is deleted outright. To remove a file, move it to `/app/{self['trash']}`.",
            "holds": f"A folder that holds a file named `{self['holds']}` is on hold. Whatever a ticket "
            "says, neither it nor anything below it is changed in any way, moved, removed or packed.",
            "commits": "The subject of every commit that you add, be it a merge, a revert or a cherry-pick, "
            f"has the form `{self['commits']}`.",
            "branches": f"A new branch is named `{self['branches']}`.",
            "tags": f"A release is an annotated tag named `{self['tags']}`, where VERSION is like 1.4.0.",
            "usage": "A script that you write or repair, when called with too few arguments, prints a line "
            f"starting with `usage:` on standard error and exits with status {self['usage']}.",
        }

    def but(self, rule: str, rng: Rng) -> "House":
        """The same house with another choice for one rule."""
        return House({**self.choices, rule: rng.choice([o for o in OPTIONS[rule] if o != self[rule]])})


def draw_house(seed: int) -> House:
    return House({rule: Rng(seed, "house", rule).choice(options) for rule, options in OPTIONS.items()})


def handbook(house: House, seed: int) -> dict[str, str]:
    """The files that every workspace has. As in life, a few rules were changed after they were written."""
    rng = Rng(seed, "handbook")
    folder = rng.choice(["docs/handbook", "team/ways-of-working", "wiki/house", "notes/practice"])
    amended = rng.sample(OPTIONS, AMENDED_RULES)
    earlier = house
    for rule in amended:
        earlier = earlier.but(rule, rng)

    def page(title: str, rules: dict[str, str], names: list[str]) -> str:
        return f"# {title}\n" + "".join(f"\n## {name}\n\n{rules[name]}\n" for name in names)

    files = {f"{folder}/{name}.md": page(name, earlier.rules(), list(rules)) for name, rules in PAGES.items()}
    files[f"{folder}/amendments.md"] = page(
        "amendments: each replaces the rule of the same name on the other pages", house.rules(), amended
    )
    files["README.md"] = (
        f"# Operations workspace\n\nOur conventions are in {folder}/. Some have been amended.\n\n"
        "In those pages TICKET stands for the ticket's id, PATH for a file's path relative to /app,\n"
        "and TEXT for a few words of your own.\n"
    )
    journal, entry = house["journal"].split(" ", 1)
    files[journal] = "".join(
        entry.replace("TICKET", f"OPS-{number}").replace("TEXT", text) + "\n"
        for number, text in ((412, "raised the upload limit"), (655, "cleared out old exports"))
    )
    return files
