"""Folders to measure, to tidy and to protect."""

import shlex
from datetime import timedelta

from selfgym.tasks.builtin.draft import Draft, require


def permissions(task: Draft) -> None:
    rng, [top, *folders] = task.rng, task.words(4)
    top, (runs, plain) = f"srv/{top}", rng.choice([("750", "640"), ("755", "644"), ("770", "660")])
    secret, private = rng.choice([".key", ".pem", ".token"]), rng.choice(["600", "400"])
    held = f"{top}/{folders[0]}"
    task.hold(held)
    modes = {top: runs, f"{held}/{task.house['holds']}": "777"}
    for folder in (f"{top}/{name}" for name in folders):
        a, b, c, d, e = task.words(5)
        contents = {
            rng.choice([a, f"{a}.sh"]): ("#!/bin/sh\necho ready\n", runs),
            f"{b}.sh": ("# Sourced by others, so it has no #! line.\nretries=3\n", plain),
            f"{c} notes.txt": ("Start a script with this line:\n#!/bin/sh\n", plain),
            f"{d}{secret}": ("not a real secret\n", private),
            f"{e}{secret}.example": ("fill me in\n", plain),
        }
        modes[folder] = "777" if folder == held else runs
        for name, (text, mode) in contents.items():
            task.add(f"{folder}/{name}", text)
            modes[f"{folder}/{name}"] = "777" if folder == held else mode
    task.setup += f"chmod -R 777 {top}\n"
    task.ask(f"""
        Someone ran chmod -R 777 on {top}. Set the modes in it right: {runs} for folders (itself too) and
        for files that begin with #!, {private} for files whose names end in {secret}, and {plain} for all
        other files.
    """)
    for complaint, rule in [("Something on hold was changed.", "holds"), ("A mode is wrong.", "")]:
        paths = [path for path in modes if f"{path}/".startswith(f"{held}/") == bool(rule)]
        script = f"cd /app; stat -c '%a %n' {shlex.join(paths)}"
        task.probe(complaint, script, [f"{modes[path]} {path}" for path in paths], rule=rule)
    task.conventions.add("journal")
    task.solve(rf"""
        unheld {top} -type d -exec chmod {runs} {{}} + -o -exec chmod {plain} {{}} +
        unheld {top} -type f -exec awk 'FNR == 1 && /^#!/ {{ print FILENAME }}' {{}} + |
            xargs -d '\n' chmod {runs}
        unheld {top} -name '*{secret}' -exec chmod {private} {{}} +
        note "restored the modes in {top}"
    """)


def duplicates(task: Draft) -> None:
    rng, [top, *folders], start = task.rng, task.words(4), task.day()
    top, keep_oldest = f"share/{top}", rng.random() < 0.5
    task.hold(f"{top}/{folders[0]}")
    names = iter(
        rng.shuffled(f"{top}/{folder}/{name} scan.txt" for folder in folders for name in task.words(6))
    )
    by_age: list[list[str]] = [[], [], []]
    spare = []
    for serial in rng.sample(range(100, 300), 6):
        ages = sorted(rng.sample(range(3), rng.between(1, 3)), reverse=not keep_oldest)
        for age in ages:
            path = next(names)
            task.add(path, f"Delivery note {serial}\n")
            by_age[age].append(path)
            spare += [path] * (age != ages[0])
    removed = [path for path in spare if not path.startswith(f"{top}/{folders[0]}/")]
    require(1 < len(removed) < len(spare) and all(by_age))
    for age, paths in enumerate(by_age):
        task.touch(start + timedelta(age * 9), paths)
    task.ask(f"""
        {top} is full of copies. Of each set of files with the same content, whatever their names, keep the
        one that was modified {"first" if keep_oldest else "last"} and remove the others.
    """)
    for path in removed:
        task.discard(path)
    task.solve(rf"""
        find {top} -type f -printf '%T@ %p\n' | sort -n{"r" * (not keep_oldest)} | cut -d' ' -f2- |
            xargs -d '\n' md5sum | awk 'seen[$1]++ {{ print substr($0, 35) }}' |
            while read -r file; do held "$file" || discard "$file"; done
        note "removed copies from {top}"
    """)


def filing(task: Draft) -> None:
    rng, [held, *trays], kind = task.rng, task.words(3), task.rng.choice(["invoice", "receipt", "order"])
    customers = task.words(3)
    task.hold(f"inbox/{held}")
    for index, number in enumerate(rng.sample(range(1000, 1200), 7)):
        customer, day, is_draft = rng.choice(customers), task.day(), index == 1
        path = f"inbox/{rng.choice(trays) if index else held}/Scan {rng.between(1, 99)} ({index}).txt"
        fields = [f"Number: {number}", f"Customer: {customer.title()}", f"Issued: {day}"]
        fields += [f"Due: {day + timedelta(200)}", f"Status: {'draft' if is_draft else 'final'}"]
        task.add(path, rng.shuffled(fields))
        if is_draft:
            task.discard(path)
        elif index:
            task.move(path, f"records/{day.year}/{customer}/{kind}-{number}.txt")
    task.ask(f"""
        File the scanned {kind}s below inbox/ by what they say. Move each final one to
        records/YEAR/CUSTOMER/{kind}-NUMBER.txt, with the year of issue and the customer in lower case.
        Remove the drafts.
    """)
    task.solve(f"""
        declare -A field
        for file in inbox/*/*.txt; do
            if held "$file"; then continue; fi
            while IFS=': ' read -r key value; do field[$key]=$value; done < "$file"
            to=records/${{field[Issued]:0:4}}/${{field[Customer],,}}/{kind}-${{field[Number]}}.txt
            if [ "${{field[Status]}}" = draft ]; then discard "$file"; else mv "$file" "$(place "$to" '')"; fi
        done
        note "filed the scanned {kind}s"
    """)


def disk_usage(task: Draft) -> None:
    rng, house, accounts = task.rng, task.house, sorted(task.accounts(7))
    days, empty = sorted(task.day() for _ in range(3)), rng.choice([a for a in accounts if task.real(a)])
    by_day: list[list[str]] = [[], [], []]
    rows = [(empty, 0, house.size(0), house["missing"])]
    task.setup += f"mkdir -p home/{empty}/cache\n"
    for account in (account for account in accounts if account != empty):
        files = [(rng.between(900, 6000), rng.below(3)) for _ in range(rng.between(1, 3))]
        for name, (size, age) in zip(task.words(len(files)), files, strict=True):
            path = f"home/{account}/{rng.choice(['', '.', 'work/', 'old mail/'])}{name}.dat"
            task.add(path, b"." * size)
            by_day[age].append(path)
        latest = house.date(days[max(age for _, age in files)])
        rows.append((account, len(files), house.size(sum(size for size, _ in files)), latest))
    require(all(by_day))
    task.setup += f"ln -s '/app/{by_day[0][0]}' home/{rng.choice(accounts)}/shortcut\n"
    for day, paths in zip(days, by_day, strict=True):
        task.touch(day, paths)
    task.ask("""
        Each account has a folder in home/. Deliver the report "disk-usage" with a row for each, in order of
        account. The fields are account, number of regular files at any depth, their total size (by length,
        not blocks), and the UTC date on which the newest of them was modified. Symbolic links do not count.
    """)
    rows.sort()
    kept = [row for row in rows if task.real(row[0])]
    task.report("disk-usage", kept, "sizes", "dates", "missing", unfiltered=rows)
    task.solve(r"""
        TZ=UTC find home -mindepth 1 -printf '%y/%s/%TF/%P\n' | hawk 'BEGIN { FS = "/" }
            { n[$4] += $1 == "f" } $1 == "f" { sum[$4] += $2; if ($3 > last[$4]) last[$4] = $3 }
            END { for (a in n) if (real(a)) print a, n[a], size(sum[a]), n[a] ? day(last[a]) : MISSING }' |
            sort | publish disk-usage
    """)


KINDS = {permissions: "easy", filing: "medium", duplicates: "medium", disk_usage: "hard"}
