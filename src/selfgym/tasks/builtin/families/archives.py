"""Archives to pack, to survey and to restore from."""

import tarfile
from collections.abc import Mapping
from datetime import date, timedelta
from hashlib import sha256

from selfgym.tasks.builtin.draft import Draft

EPOCH = date(1970, 1, 1)


def tar(members: Mapping[str, tuple[str, date]]) -> bytes:
    """An archive of texts, each last modified at noon UTC on its day."""
    archive = b""
    for name, (text, day) in members.items():
        entry = tarfile.TarInfo(name)
        entry.size, entry.mtime = len(text), (day - EPOCH).days * 86_400 + 43_200
        archive += entry.tobuf(tarfile.USTAR_FORMAT) + text.encode() + bytes(-len(text) % 512)
    return archive + bytes(1024)


def pack(task: Draft) -> None:
    rng, sites, cutoff = task.rng, task.words(3), task.day()
    task.hold(f"exports/{sites[0]}")
    packed = []
    for site in sites:
        for offset in (-rng.between(1, 40), rng.choice([-50, -45, 0]), rng.between(1, 40)):
            stem, text = f"{site}/sales {cutoff + timedelta(offset)}", f"total,{rng.between(1000, 99_999)}"
            task.add(f"exports/{stem}.csv", [text])
            packed += [f"./{stem}.csv:{text}"] * (offset < 0 and site != sites[0])
        task.add(f"exports/{site}/sales {cutoff - timedelta(70)}.csv.part", ["total,"])
    task.ask(f"""
        The auditors want our older exports. Deliver the archive "old-exports" with every .csv file below
        exports/ whose name has a date before {cutoff}, and no other file. Paths in it are relative to
        exports/, as in SITE/FILE. The originals stay where they are.
    """)
    path = f"/app/{task.named('results', 'old-exports')}.tar.gz"
    task.probe(
        "The archive is not where it belongs.", f"test -f {path} && echo found", ["found"], rule="results"
    )
    on_hold = f"tar -tzf {path} | grep -m1 '{sites[0]}/.'"
    task.probe("The archive has files that are on hold.", on_hold, [], rule="holds")
    listing = (
        f"gzip -t {path} && tar -xzf {path} --no-same-owner && grep -r '' . | sort; find . ! -type d | wc -l"
    )
    task.probe("The archive does not hold what the ticket asks for.", listing, [*sorted(packed), len(packed)])
    task.solve(f"""
        unheld exports -name '*.csv' -printf '%P\\n' | awk '$2 < "{cutoff}"' |
            tar -czf "$(place "$RESULTS" old-exports).tar.gz" -C exports -T -
    """)


def restore(task: Draft) -> None:
    rng, [service], day = task.rng, task.services(1), task.day()
    name, other = (f"{word}.csv" for word in task.words(2))
    path, good = f"data/{service}/{name}", ""
    states = ["sound", *rng.shuffled(["sound", "damaged"]), *rng.shuffled(["damaged", "absent"])]
    for state, label, stock in zip(states, task.words(5), rng.sample(range(100, 300), 5), strict=True):
        day += timedelta(rng.between(1, 6))
        texts = {other: f"item,stock\nnuts,{rng.below(999)}\n"}
        texts |= {} if state == "absent" else {name: f"item,stock\nbolts,{stock}\n"}
        sums = "".join(f"{sha256(text.encode()).hexdigest()}  {file}\n" for file, text in texts.items())
        good = texts[name] if state == "sound" else good
        texts |= {name: f"item,stock\nbolts,{stock + 1000}\n"} if state == "damaged" else {}
        texts |= {"SHA256SUMS": sums, "TAKEN": f"{day}\n"}
        task.add(f"backups/{label}.tar", tar({file: (text, day) for file, text in texts.items()}))
        task.compress(f"backups/{label}.tar")
    task.add(path, "item,stock\nbol")
    task.add(f"data/{service}/{other}", "item,stock\nnuts,1200\n")
    task.ask(f"""
        A crash cut {path} short. Restore that one file from the most recent archive in backups/ that
        has a sound copy of it. Each archive says when it was taken, and lists the checksums that its files
        had then. The disk that they are on has been failing.
    """)
    task.edit(path, good)
    task.solve(f"""
        backup {path}
        for archive in backups/*; do
            folder=/tmp/$archive; mkdir -p "$folder"; tar -xzf "$archive" -C "$folder"
            if (cd "$folder"; grep ' {name}$' SHA256SUMS | sha256sum --status -c 2> /dev/null); then
                echo "$(< "$folder/TAKEN") $folder"
            fi
        done | sort | tail -n 1 | {{ read -r _ folder; cat "$folder/{name}" > {path}; }}
        note "restored {name}"
    """)


def inventory(task: Draft) -> None:
    rng, house, rows = task.rng, task.house, []
    accounts = sorted(task.accounts(6))
    empty = rng.choice([account for account in accounts if task.real(account)])
    suffix = rng.choice([".csv", ".json", ".xml"])
    for account in accounts:
        count = 0 if account == empty else rng.between(1, 3)
        files = {
            f"{word} data{suffix}": ("." * rng.between(700, 4000), task.day()) for word in task.words(count)
        }
        path = f"uploads/{account}.bundle"
        task.add(path, tar({**files, f"index{suffix}.txt": ("." * rng.between(900, 2000), task.day())}))
        if rng.random() < 0.5:
            task.compress(path)
            task.setup += f"mv {path}.gz {path}\n"
        oldest = house.date(min(day for _, day in files.values())) if files else house["missing"]
        rows.append((account, count, house.size(sum(len(text) for text, _ in files.values())), oldest))
    task.ask(f"""
        Each account uploaded a tar archive, compressed or not, as uploads/ACCOUNT.bundle. Deliver the
        report "uploads" with a row for each, in order of account. The fields are account, number of
        {suffix} files in the archive, their total size when unpacked, and the UTC date on which the oldest
        of them was modified.
    """)
    kept = [row for row in rows if task.real(row[0])]
    task.report("uploads", kept, "sizes", "dates", "missing", unfiltered=rows)
    task.solve(f"""
        for file in uploads/*.bundle; do
            name=${{file#*/}}; echo "${{name%.*}}"; tar --utc -tvf "$file"
        done | hawk 'NF == 1 {{ a = $1; n[a] = 0 }}
            /[.]{suffix[1:]}$/ {{ if (!n[a]++ || $4 < first[a]) first[a] = $4; sum[a] += $3 }}
            END {{ for (a in n) if (real(a)) print a, n[a], size(sum[a]), n[a] ? day(first[a]) : MISSING }}
        ' | sort | publish uploads
    """)


def prune(task: Draft) -> None:
    rng, day, [held, *shelves] = task.rng, task.day(), task.words(3)
    full = {f"{word}.txt": f"{word} {rng.between(1000, 4999)}\n" for word in task.words(7)}
    task.add("vault/full.tar", tar({name: (text, day) for name, text in full.items()}))
    task.hold(f"vault/{held}")
    states = ["held", "covered", "changed", "extra", rng.choice(["covered", "changed"]), "covered"]
    for state, label in zip(states, task.words(6), strict=True):
        texts = {name: full[name] for name in rng.sample(full, 3)}
        name = rng.choice(list(texts))
        texts |= {name: f"{name[:-4]} {rng.between(5000, 9999)}\n"} if state == "changed" else {}
        texts |= {f"old-{name}": full[name]} if state == "extra" else {}
        path, taken = f"vault/{held if state == 'held' else rng.choice(shelves)}/{label}.tar", task.day()
        task.add(path, tar({name: (text, taken) for name, text in texts.items()}))
        if state == "covered":
            task.discard(path)
    task.ask("""
        We now have vault/full.tar, so many of the partial archives in the folders of vault/ are needless.
        Remove each one whose files are all in full.tar too, under the same name and with the same content.
        Dates do not matter. Keep the others, and full.tar.
    """)
    task.solve("""
        mkdir /tmp/full; tar -xf vault/full.tar -C /tmp/full
        for archive in vault/*/*.tar; do
            if held "$archive"; then continue; fi
            mkdir -p "/tmp/$archive"; tar -xf "$archive" -C "/tmp/$archive"
            diff -q /tmp/full "/tmp/$archive" | grep -qv '^Only in /tmp/full' || discard "$archive"
        done
        note "removed needless archives"
    """)


KINDS = {pack: "easy", restore: "medium", inventory: "medium", prune: "hard"}
