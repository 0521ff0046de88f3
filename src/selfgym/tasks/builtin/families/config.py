"""Configuration files to change or to explain."""

import json
import re

from selfgym.tasks.builtin.draft import Draft, require

UNITS = {"seconds": 1, "minutes": 60, "hours": 3600}
CHECKER = r"""#!/bin/sh
# Checks the switches and durations in settings files: tools/check-config FILE...
awk -F' *= *' '
    function fail(why) { print FILENAME ":" FNR ": " $1 " " why; failed = 1 }
    $1 ~ /^(tracing|compression)$/ && $2 != "ON" && $2 != "OFF" { fail("must be ON or OFF") }
    $1 ~ /^(timeout|keepalive)$/ && $2 !~ /^[0-9]+UNIT$/ { fail("must be like MINUTE (one minute)") }
    END { exit failed }' "$@"
"""


def add_checker(task: Draft) -> None:
    house = task.house
    words = {"ON": house.switch(True), "OFF": house.switch(False), "MINUTE": house.duration(60)}
    words["UNIT"] = house["durations"].split()[1]
    script = re.sub("|".join(words), lambda found: words[found[0]], CHECKER)
    task.add("tools/check-config", script, executable=True)


def one_section(task: Draft) -> None:
    rng, house, [service], [pool, *others] = task.rng, task.house, task.services(1), task.words(3)
    path, minutes, on = f"etc/{service}.ini", rng.between(6, 45), rng.random() < 0.5
    duration, switch = rng.choice(["timeout", "keepalive"]), rng.choice(["tracing", "compression"])
    before, after = list[str](), list[str]()
    for section in rng.shuffled([pool, f"{pool}-replica", *others]):
        settings = {key: house.duration(rng.between(5, 300)) for key in ("timeout", "keepalive")}
        settings |= {key: house.switch(rng.random() < 0.5) for key in ("tracing", "compression")}
        settings |= {switch: house.switch(not on), "port": str(rng.between(7000, 7999))}
        wanted = {duration: house.duration(minutes * 60), switch: house.switch(on)} if section == pool else {}
        opening = [f"[{section}]", f"; was: {duration} = {house.duration(rng.between(1, 4))}"]
        before += [*opening, *(f"{key} = {value}" for key, value in settings.items()), ""]
        after += [*opening, *(f"{key} = {value}" for key, value in (settings | wanted).items()), ""]
    task.add(path, before)
    add_checker(task)
    task.ask(f"""
        In {path}, give the pool {pool} a {duration} of {minutes} minutes, and
        {"activate" if on else "deactivate"} its {switch}. Other pools, other settings and comments stay as
        they are.
    """)
    task.edit(path, after, "durations", "switches", form="settings")
    task.solve(f"""
        backup {path}
        hawk 'BEGIN {{ OFS = " " }} /^[[]/ {{ here = $0 == "[{pool}]" }}
            here && $1 == "{duration}" {{ $3 = duration({minutes} * 60) }}
            here && $1 == "{switch}" {{ $3 = toggle({int(on)}) }} 1' {path} | rewrite {path}
        note "retuned the pool {pool}"
    """)


def migrate(task: Draft) -> None:
    rng, house, services = task.rng, task.house, task.services(5)
    task.hold(f"etc/{services[0]}")
    for index, service in enumerate(services):
        unit, count, on = rng.choice(list(UNITS)), rng.between(2, 50), rng.random() < 0.5
        timeout = f"timeout = {house.duration(count * UNITS[unit])}"
        kept = [
            f"# {service}: timeout_{unit} was agreed with its owners",
            f"port = {rng.between(7000, 7999)}",
        ]
        old = [f"timeout_{unit} = {count}", f"no_tracing = {int(not on)}"]
        new, path = [timeout, f"tracing = {house.switch(on)}"], f"etc/{service}/service.conf"
        task.add(path, [kept[0], *(new if index == 1 else old), kept[1]])
        if index > 1:
            task.edit(path, [kept[0], *new, kept[1]], "durations", "switches", form="settings")
    add_checker(task)
    task.ask("""
        The next version of our services drops some settings. In each etc/*/service.conf, replace
        timeout_seconds, timeout_minutes or timeout_hours with a `timeout` of the same length, and no_tracing
        (1 or 0) with the switch `tracing`, to the same effect. Keep the order of lines, and the comments.
    """)
    task.solve("""
        for file in $(grep -l '^no_tracing' etc/*/service.conf); do
            if held "$file"; then continue; fi
            backup "$file"
            hawk '/^timeout_/ { $0 = "timeout = " duration($3 * (/hours/ ? 3600 : /minutes/ ? 60 : 1)) }
                /^no_tracing/ { $0 = "tracing = " toggle(!$3) } 1' "$file" | rewrite "$file"
        done
        note "migrated the old settings"
    """)


def maintenance(task: Draft) -> None:
    rng, house, names = task.rng, task.house, task.services(10)
    path, minutes, down = "etc/fleet.json", rng.between(2, 40), rng.choice(names[:4])
    affected, before, after = {down}, {}, {}
    for index, name in enumerate(names):
        needs = rng.sample(names[:index], rng.between(1, 2))
        before[name] = after[name] = {
            "needs": needs,
            "replicas": rng.between(1, 9),
            "paused": house.switch(False),
        }
        if name == down or affected.intersection(needs):
            affected.add(name)
            after[name] = {
                **before[name],
                "paused": house.switch(True),
                "drain": house.duration(minutes * 60),
            }
    require(2 + sum(down in str(service["needs"]) for service in before.values()) <= len(affected) < 8)
    task.add(path, json.dumps(before, indent=2, sort_keys=True) + "\n")
    task.ask(f"""
        The service {down} goes down for maintenance. In {path}, pause it and every service that needs it,
        directly or through others. Also give each of these a new setting "drain", of {minutes} minutes.
        Change nothing else.
    """)
    task.edit(path, json.dumps(after), "durations", "switches", form="json")
    task.solve(f"""
        backup {path}
        python3 -IS - {path} $(hawk 'BEGIN {{ print toggle(1), duration({minutes} * 60) }}') <<'END'
        import json, sys
        path, on, drain = sys.argv[1:]
        fleet, affected = json.load(open(path)), {{"{down}"}}
        for _ in fleet:
            affected |= {{name for name in fleet if affected.intersection(fleet[name]["needs"])}}
        for name in affected:
            fleet[name].update(paused=on, drain=drain)
        with open(path, "w") as file:
            json.dump(fleet, file, indent=2)
        END
        note "paused {down} and its dependents"
    """)


def layers(task: Draft) -> None:
    rng, [service], words = task.rng, task.services(1), task.words(13)
    folder, keys, absent = (
        f"etc/{service}",
        sorted(f"max_{word}" for word in words[:8]),
        task.house["missing"],
    )
    numbers = sorted([*rng.sample(range(2, 10), 2), *rng.sample(range(10, 20), 3)])
    names = [f"{number}-{word}.conf" for number, word in zip(numbers, words[8:], strict=True)]
    names[rng.between(2, 4)] += ".disabled"
    effective = {}
    for name in ["defaults.conf", *names]:
        lines, is_base = [], name == "defaults.conf"
        for key in keys if is_base else rng.sample(keys, 3):
            value = str(rng.between(1, 999)) if is_base or rng.random() < 0.75 else ""
            comment = "# " * (not is_base and rng.random() < 0.2)
            lines.append(comment + (f"{key} = {value}" if value else f"unset {key}"))
            if not comment and name.endswith(".conf"):
                effective[key] = (key, value or absent, name)
        task.add(f"{folder}/{name}" if is_base else f"{folder}/conf.d/{name}", lines)
    task.ask(f"""
        The service {service} reads {folder}/defaults.conf, then each {folder}/conf.d/*.conf in the numeric
        order of its prefix. Later lines win, `unset KEY` leaves a key with no value, and # starts a comment.
        Deliver the report "effective-settings" with a row for each key, in order of key. The fields are key,
        final value, and the name (without folders) of the last file that set or unset it.
    """)
    task.report("effective-settings", effective.values(), "missing")
    task.solve(f"""
        (cd {folder}/conf.d; hawk '{{ file = FILENAME; sub(".*/", "", file) }} /^#/ {{ next }}
            $1 == "unset" {{ row[$2] = MISSING OFS file; next }} {{ row[$1] = $3 OFS file }}
            END {{ for (key in row) print key, row[key] }}' ../defaults.conf $(ls -v *.conf)) |
            sort | publish effective-settings
    """)


KINDS = {one_section: "easy", migrate: "medium", maintenance: "medium", layers: "hard"}
