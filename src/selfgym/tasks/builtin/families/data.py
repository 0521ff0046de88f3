"""Data files to repair or to reconcile."""

import json
from datetime import timedelta

from selfgym.tasks.builtin.draft import Draft, require

MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
TOWNS = ["Zürich", "Málaga", "Besançon", "Århus", "Köln", "São Paulo", "Tromsø", "Leeds", "Córdoba"]


def dedupe(task: Draft) -> None:
    rng, names, path = task.rng, task.words(12), f"data/{task.services(1)[0]}-contacts.csv"
    records = []
    for revision in rng.sample(range(1, 140), 30):
        name = rng.choice(names)
        email = rng.choice([str.lower, str.lower, str.upper, str.capitalize])(f"{name}@example.com")
        company = rng.choice([f"{name.title()} Works", f'"{name.title()}, Ltd"'])
        records.append((name, revision, f"{email},{company},{revision}"))
    newest = {name: revision for name, revision, _ in sorted(records)}
    header = "email,company,revision"
    task.add(path, [header, *(line for _, _, line in records)])
    task.ask(f"""
        A faulty sync left several rows for the same contact in {path}. Rows are the same contact when their
        emails differ at most in letter case. Edit the file so that only each contact's row with the highest
        revision remains. Keep the header, and leave the remaining rows as they are and in their order.
    """)
    task.edit(path, [header, *(line for name, n, line in records if newest[name] == n)], form="csv")
    task.solve(f"""
        backup {path}
        awk -F, '{{ key = tolower($1) }} NR == FNR {{ if ($NF + 0 > best[key]) best[key] = $NF + 0; next }}
            FNR == 1 || $NF == best[key]' {path} {path} | rewrite {path}
        note "removed duplicate contacts"
    """)


def mixed_dates(task: Draft) -> None:
    rng, path, absent = task.rng, f"data/shipments-{task.words(1)[0]}.csv", task.house["missing"]
    day_first = rng.random() < 0.5
    before, after = ["id,shipped,weight"], ["id,shipped,weight"]
    for number in range(rng.between(100, 800), 900)[:24]:
        day, weight = task.day(), str(rng.below(40))
        slashed = f"{day.day}/{day.month}" if day_first else f"{day.month}/{day.day}"
        written = rng.choice(
            [str(day), f"{slashed}/{day.year}", f"{day.day} {MONTHS[day.month - 1]} {day.year}"]
        )
        cells = [(written, task.house.date(day)), (weight, weight)]
        cells = [(rng.choice(["", "null", "-"]), absent) if rng.random() < 0.15 else cell for cell in cells]
        before.append(f"S-{number},{cells[0][0]},{cells[1][0]}")
        after.append(f"S-{number},{cells[0][1]},{cells[1][1]}")
    task.add(path, before)
    task.ask(f"""
        {path} was pasted together from three systems. Repair it in place, so that all dates
        and all absent values (now empty, `null` or `-`) are written our way. In dates with slashes the
        {"day" if day_first else "month"} comes first. Change nothing else.
    """)
    task.edit(path, after, "dates", "missing", form="csv")
    month, number = (2, 1) if day_first else (1, 2)
    task.solve(f"""
        backup {path}
        hawk 'BEGIN {{ FS = OFS = "," }}
            function iso(y, m, d) {{ return sprintf("%04d-%02d-%02d", y, m, d) }}
            NR > 1 {{
                if (split($2, p, "/") == 3) $2 = iso(p[3], p[{month}], p[{number}])
                if (split($2, p, " ") == 3) $2 = iso(p[3], (index("{"".join(MONTHS)}", p[2]) + 2) / 3, p[1])
                if ($2 ~ /^[0-9]/) $2 = day($2)
                for (i = 2; i <= 3; i++) if ($i ~ /^(null|-)?$/) $i = MISSING
            }} 1' {path} | rewrite {path}
        note "unified dates and absent values"
    """)


def reconcile(task: Draft) -> None:
    rng, accounts, start = task.rng, task.accounts(7), task.day()
    invoices, payments, rows = ["invoice,account,amount"], list[str](), []
    for number in sorted(rng.sample(range(1000, 1100), 16)):
        account, cents = rng.choice(accounts), rng.between(2_000, 90_000)
        invoices.append(f"INV-{number},{account},{cents / 100:.2f}")
        part = rng.between(500, cents - 500)
        paid, days = 0, []
        for amount in rng.choice([[], [cents], [part], [part, cents - part], [part, 250]]):
            day, status = start + timedelta(rng.below(60)), rng.choice(["settled"] * 4 + ["bounced"])
            payment = {"id": f"p{number}{len(payments)}", "invoice": f"INV-{number}", "cents": amount}
            payments += [json.dumps({**payment, "date": str(day), "status": status})] * rng.choice([1, 1, 2])
            if status == "settled":
                paid += amount
                days.append(day)
        if paid < cents:
            last = task.house.date(max(days)) if days else task.house["missing"]
            rows.append((f"INV-{number}", account, f"{(cents - paid) / 100:.2f}", last))
    task.add("data/invoices.csv", invoices)
    task.add("data/payments.jsonl", rng.shuffled(payments))
    task.ask("""
        Reconcile data/invoices.csv with data/payments.jsonl. Only settled payments count, and the bank sent
        some payments twice, under the same id. Deliver the report "unpaid" with a row for each invoice that
        is not fully paid, in order of invoice. The fields are invoice, account, amount still owed (such as
        12.50), and the date of its latest settled payment, which some do not have.
    """)
    task.report("unpaid", [row for row in rows if task.real(row[1])], "dates", "missing", unfiltered=rows)
    task.solve("""
        sort -u data/payments.jsonl | tr -d '{}":,' | hawk '
            NR == FNR { if ($10 == "settled") { paid[$4] += $6; if ($8 > last[$4]) last[$4] = $8 }; next }
            FNR > 1 { split($0, f, ","); sub(/[.]/, "", f[3]); owed = f[3] - paid[f[1]]; on = last[f[1]]
                if (owed > 0 && real(f[2]))
                    print f[1], f[2], sprintf("%.2f", owed / 100), on ? day(on) : MISSING }
        ' - data/invoices.csv | publish unpaid
    """)


def encodings(task: Draft) -> None:
    rng, path, header = task.rng, f"data/depots-{task.words(1)[0]}.csv", "depot,town,pallets"
    raw, clean = b"", [header]
    for encoding in rng.shuffled(["utf-8-sig", "latin-1", "utf-8"]):
        rows = [f"{word},{rng.choice(TOWNS)},{rng.between(1, 900)}" for word in task.words(rng.between(4, 8))]
        require(not "".join(rows).isascii())
        ending = "\n" if encoding == "utf-8" else "\r\n"
        raw += "".join(line + ending for line in [header, *rows]).encode(encoding)
        clean += rows
    task.add(path, raw)
    task.ask(f"""
        {path} is three exports joined with cat, some in UTF-8 and some in Latin-1, and our importer chokes
        on it. Repair it in place: all UTF-8 with every town's name intact, no byte-order marks, Unix line
        ends, and the header once, at the top. Keep all rows, in their order.
    """)
    task.edit(path, clean, form="unix")
    task.solve(rf"""
        backup {path}
        python3 -IS - {path} <<'END'
        import sys
        lines = []
        for raw in open(sys.argv[1], "rb").read().splitlines():
            try:
                lines.append(raw.decode().lstrip("\ufeff"))
            except UnicodeDecodeError:
                lines.append(raw.decode("latin-1"))
        kept = lines[:1] + [line for line in lines if line != lines[0]]
        with open(sys.argv[1], "wb") as file:
            file.write("\n".join(kept).encode() + b"\n")
        END
        note "re-encoded the depot export"
    """)


KINDS = {dedupe: "easy", mixed_dates: "medium", encodings: "medium", reconcile: "hard"}
