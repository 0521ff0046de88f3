"""Small tools to write or to repair. They are run on inputs that the agent has not seen."""

from collections.abc import Mapping, Sequence

from selfgym.tasks.builtin.draft import Draft, block, require


def expect_tool(
    task: Draft,
    name: str,
    arguments: str,
    source: str,
    trial: str,
    expected: Sequence[object],
    files: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Expects bin/`name` to pass the trial, which calls it as `tool`. The solution installs `source`."""
    usage = '#!/bin/bash\n[ $# -ge {0} ] || {{ echo "usage: {1}" >&2; exit {2}; }}\n'
    example = usage.format(1, "count-lines FILE", task.house["usage"]) + 'wc -l < "$1"\n'
    task.add("bin/count-lines", example, executable=True)
    tool, needed = f'tool() {{ /app/bin/{name} "$@"; }}\n', len(arguments.split())
    task.probe(
        f"bin/{name} does not do what the ticket asks for.", tool + block(trial), expected, files=files
    )
    too_few = f"{tool}tool {'1 ' * (needed - 1)}2> errors > /dev/null; echo $?; grep -om1 '^usage:' errors"
    complaint = f"bin/{name} mishandles a call with too few arguments."
    task.probe(complaint, too_few, [task.house["usage"], "usage:"], rule="usage")
    text = usage.format(needed, f"{name} {arguments}", "USAGE") + block(source)
    task.solution += f"sed \"s/USAGE/$USAGE/\" > bin/{name} <<'END'\n{text}END\nchmod +x bin/{name}\n"


def group_totals(task: Draft) -> None:
    rng, name, key = task.rng, f"sum-{task.words(1)[0]}", task.rng.choice(["region", "team", "depot"])
    mark, label = rng.choice([(";", "semicolons"), (":", "colons"), ("|", "vertical bars")])

    def table() -> tuple[list[str], list[str]]:
        columns, groups = rng.shuffled([key, "units", "units_returned", "hours"]), task.words(4)
        lines, totals = [mark.join(columns)], dict[str, int]()
        for _ in range(12):
            group, numbers = (
                f"{rng.choice(groups)} north",
                {column: rng.between(-9, 90) for column in columns},
            )
            lines.append(mark.join(group if column == key else str(numbers[column]) for column in columns))
            totals[group] = totals.get(group, 0) + numbers["units"]
        return lines, [f"{group}={total}" for group, total in sorted(totals.items())]

    task.add("samples/week.txt", table()[0])
    task.ask(f"""
        Write the executable bin/{name}, called as `{name} FILE COLUMN`. FILE is like samples/week.txt: a
        header, then rows, with {label} between fields and the columns in any order. For each {key} in it,
        in alphabetical order, print a line NAME=TOTAL with the sum of the whole numbers in the named column.
        If there is no such column, print nothing on standard output and exit with status 1.
    """)
    (first, one), (second, other) = table(), table()
    source = f"""
        set -o pipefail
        awk -F'{mark}' -v name="$2" '
            NR == 1 {{ for (i = 1; i <= NF; i++) at[$i] = i; if (!at[name]) exit 1; next }}
            {{ sum[$at["{key}"]] += $at[name] }} END {{ for (k in sum) print k "=" sum[k] }}' "$1" | sort
    """
    trial = "tool a.txt units; echo $?; tool 'week b.txt' units; tool a.txt unit; echo $?"
    files = {"a.txt": first, "week b.txt": second}
    expect_tool(task, name, "FILE COLUMN", source, trial, [*one, 0, *other, 1], files)


def retry(task: Draft) -> None:
    rng, name, fatal = task.rng, f"retry-{task.services(1)[0]}", task.rng.between(20, 60)
    line, tries = rng.choice(["attempt {} failed", "failure {}", "try {} did not work"]), rng.between(3, 4)
    task.ask(f"""
        Write the executable bin/{name}, called as `{name} TRIES COMMAND [ARGUMENT...]`. It runs the command
        with its arguments until that succeeds, at most TRIES times and with no pause. Status {fatal} means
        that trying again is useless, so it stops there too. After each failed run it prints
        `{line.format("N")}` on standard error, with N counting from 1. It lets the command's output
        through, adds nothing else, and exits with the status of the last run.
    """)
    source = f"""
        for ((n = 1; n <= $1; n++)); do
            "${{@:2}}" && exit
            status=$?
            echo "{line.format("$n")}" >&2
            [ $status != {fatal} ] || break
        done
        exit $status
    """
    flaky = ['read -r now later < plan; echo "$later" > plan; echo "$# $1"; exit "$now"']
    trial, expected = "", list[object]()
    for plan in ([1, 2, 0], [5, fatal], [*[1] * (tries - 1), rng.between(2, 9)]):
        trial += f"echo {' '.join(map(str, plan))} 0 > plan\n"
        trial += f"tool {tries} sh flaky 'two  words' 2> errors; echo $?; cat errors\n"
        failures = [line.format(n) for n, status in enumerate(plan, 1) if status]
        expected += [*["1 two  words"] * len(plan), plan[-1], *failures]
    expect_tool(task, name, "TRIES COMMAND", source, trial, expected, {"flaky": flaky})


def repair_collector(task: Draft) -> None:
    rng, name, words = task.rng, f"collect-{task.services(1)[0]}", task.words(5)
    suffix, marker = rng.choice(["log", "txt", "out"]), f"[{rng.choice(['urgent', 'audit', 'keep'])}]"
    broken = f"""
        #!/bin/bash
        count=0
        mkdir $2
        ls $1/*.{suffix} | while read file; do
            if grep -q "{marker}" $file; then
                cp $file $2
                count=$((count + 1))
            fi
        done
        echo "copied $count"
    """
    task.add(f"bin/{name}", block(broken), executable=True)
    task.ask(f"""
        `bin/{name} SOURCE TARGET` should copy each *.{suffix} file directly in SOURCE that contains the text
        {marker} into TARGET, creating that folder and its parents if need be. It should then print
        `copied N` and succeed, even if there was nothing to copy. Users say that it copies the wrong files,
        miscounts, and trips over names with spaces. Repair it.
    """)
    task.edit(f"bin/{name}")
    task.solve(f"backup bin/{name}\nnote 'repaired {name}'")
    source = f"""
        count=0
        mkdir -p "$2"
        for file in "$1"/*.{suffix}; do
            if [ -f "$file" ] && grep -qF '{marker}' "$file"; then cp "$file" "$2" && count=$((count + 1)); fi
        done
        echo "copied $count"
    """
    wanted = sorted(f"{word} 1.{suffix}" for word in words[: rng.between(2, 3)])
    texts = {file: f"{marker} {file}" for file in [*wanted, f"{words[3]}.old", f"sub/{words[3]}.{suffix}"]}
    texts[f"{words[4]}.{suffix}"] = marker.strip("[]")
    trial = "mkdir -p 'in box/sub' empty\n"
    trial += "".join(f"echo '{text}' > 'in box/{file}'\n" for file, text in texts.items())
    trial += (
        "tool 'in box' 'new/out box'; echo $?; tool empty 'new/out box'; echo $?; cd new/out* && grep '' *"
    )
    expected = [f"copied {len(wanted)}", 0, "copied 0", 0, *(f"{file}:{texts[file]}" for file in wanted)]
    expect_tool(task, name, "SOURCE TARGET", source, trial, expected)


def newest_version(task: Draft) -> None:
    rng, name, major = task.rng, f"newest-{task.services(1)[0]}", task.rng.between(1, 8)
    stage, withdrawn = rng.choice(["rc", "beta", "pre"]), rng.choice(["yanked", "withdrawn", "broken"])
    minor, patch = rng.between(10, 30), rng.between(10, 30)
    best, sibling = f"{major}.{minor}.{patch}", f"{major + 1}.0.0-{stage}"
    versions = [best, f"{best}-{stage}2", f"{major}.9.40", f"{major}.{minor}.9", f"{major}0.1.1"]
    versions += [f"{major}.{minor + 1}.0 {withdrawn}", f"{sibling}9", f"{sibling}{patch}"]
    task.add("samples/versions.txt", ["0.9.2", f"0.10.0-{stage}1", "0.10.0", f"0.10.1 {withdrawn}", "1.0.0"])
    task.ask(f"""
        Write the executable bin/{name}, called as `{name} FILE MAJOR`. FILE lists versions in any order,
        like samples/versions.txt. Print the newest one with that major version, passing over those marked
        {withdrawn}. All parts compare as numbers, and X.Y.Z-{stage}N comes before X.Y.Z itself.
        If there is none, print nothing on standard output and exit with status 1.
    """)
    source = f"""
        grep "^$2[.]" "$1" | grep -v {withdrawn} | tr - '~' | sort -V | tail -n 1 | tr '~' - | grep .
    """
    listed = rng.shuffled(versions)
    require(best not in (listed[0], listed[-1]))
    trial = f"for major in {major} {major + 1} 77; do tool 'all versions' $major; echo $?; done"
    expected = [best, 0, f"{sibling}{patch}", 0, 1]
    expect_tool(task, name, "FILE MAJOR", source, trial, expected, {"all versions": listed})


KINDS = {group_totals: "easy", retry: "medium", repair_collector: "medium", newest_version: "hard"}
