"""Makefiles to repair or to extend, and questions about what a change rebuilds."""

from selfgym.tasks.builtin.draft import Draft, require, text_of, write_command
from selfgym.tasks.builtin.repository import COMMITS_BEAR, Repository


def broken_makefile(task: Draft) -> None:
    rng, [project, *parts] = task.rng, task.words(5)
    folder, output = f"projects/{project}", f"{rng.choice(['build', 'out', 'target'])}/{project}.txt"
    faults = {  # what is written -> what was meant
        "    mkdir": "\tmkdir",
        "$(PART)": "$(PARTS)",
        "cat $<": "cat $^",
        " $(@D)": " -p $(@D)",
        "\t-! grep": "\t! grep",
    }
    makefile = (
        f"PARTS = {' '.join(f'parts/{part}.txt' for part in parts)}\n\n"
        f"{output}: $(PARTS)\n\tmkdir -p $(@D)\n\tcat $^ > $@\n\n"
        f".PHONY: check\ncheck: {output}\n\t! grep -F -f check/banned.txt $<\n"
    )
    for written in rng.sample(faults, 3):
        makefile = makefile.replace(faults[written], written)
    task.add(f"{folder}/Makefile", makefile)
    task.add(f"{folder}/check/banned.txt", ["lorem ipsum"])
    texts = [f"Chapter {part}, revision {rng.below(90)}" for part in parts]
    for part, text in zip(parts, texts, strict=True):
        task.add(f"{folder}/parts/{part}.txt", [text])
    task.ask(f"""
        The Makefile in {folder} has several faults. `make` should join all the parts, in the order listed,
        into {output}, and do so again whenever one has changed. `make check` should bring that up to date,
        and fail just if it has a banned phrase. Repair the Makefile, and change no other source.
    """)
    task.edit(f"{folder}/Makefile")
    trial = f"""
        rm -rf {output.split("/")[0]}; make >&2 && cat {output} && make check >&2 && echo passes
        touch -d 2020-01-01 {output} Makefile parts/*; echo lorem ipsum > parts/{parts[-1]}.txt
        make check >&2 || echo fails; cat {output}
    """
    expected = [*texts, "passes", "fails", *texts[:-1], "lorem ipsum"]
    task.probe("The build does not do what the ticket asks for.", trial, expected, folder=folder)
    task.tools.add("make")
    task.solve(rf"""
        backup {folder}/Makefile
        sed -i 's/^    /\t/; s/(PART)/(PARTS)/; s/cat $</cat $^/; s/mkdir \$/mkdir -p $/; s/-!/!/' \
            {folder}/Makefile
        note "repaired the build of {project}"
    """)


def stale_pages(task: Draft) -> None:
    rng, [site, *words] = task.rng, task.words(8)
    folder, pages, snippets = f"projects/{site}", sorted(words[:4]), words[4:]
    includes = {page: rng.sample(snippets[:2], rng.between(0, 1)) for page in pages}
    includes[rng.choice(pages)].append(snippets[2])
    nested = {snippets[0]: [snippets[2]], snippets[1]: [], snippets[2]: []}
    require(all(any(name in used for used in includes.values()) for name in snippets))
    for kind, sources in (("pages", includes), ("snippets", nested)):
        for name, used in sources.items():
            task.add(
                f"{folder}/{kind}/{name}.txt", [name.title(), *(f"@include snippets/{u}.txt" for u in used)]
            )
    render = """while read -r line; do
    case $line in @include*) sh render.sh "${line#* }" ;; *) echo "$line" ;; esac
done < "$1"
"""
    task.add(f"{folder}/render.sh", render)
    targets = " ".join(f"out/{page}.txt" for page in pages)
    rule = "out/%.txt: pages/%.txt\n\tmkdir -p out\n\tsh render.sh $< > $@\n"
    task.add(f"{folder}/Makefile", f"all: {targets}\n\n{rule}")
    task.ask(f"""
        After a snippet in {folder} changes, `make` leaves stale pages in out/. Repair the Makefile so that
        a page is rebuilt when its source changes, or any snippet that ends up in it, and never for another
        page's source or a snippet that it does not use. It need only be right for the includes as they are
        now.
    """)
    task.edit(f"{folder}/Makefile")
    reached = {
        page: used + [inner for name in used for inner in nested[name]] for page, used in includes.items()
    }
    stale = {f"snippets/{name}": [page for page in pages if name in reached[page]] for name in snippets}
    stale[f"pages/{pages[0]}"] = pages[:1]
    require(len(stale[f"snippets/{snippets[2]}"]) in (2, 3))
    trial = f"""
        rm -rf out; make >&2
        for name in {" ".join(stale)}; do
            find . -exec touch -d 2020-01-01 {{}} +; echo "New $name" >> $name.txt; make >&2
            find {targets} -newermt 2020-02-02; grep -lx "New $name" {targets}
        done
    """
    expected = [f"out/{page}.txt" for rebuilt in stale.values() for page in rebuilt * 2]
    task.probe("After a change, make rebuilds too few pages or too many.", trial, expected, folder=folder)
    task.tools.add("make")
    task.solve(f"""
        backup {folder}/Makefile
        uses() {{
            local word name
            while read -r word name; do
                if [ "$word" = @include ]; then printf ' %s' "$name"; uses "$name"; fi
            done < "$1"
        }}
        (cd {folder}; for page in pages/*; do echo "out/${{page#*/}}:$(uses "$page")"; done >> Makefile)
        note "declared the snippets of each page"
    """)


def dist_target(task: Draft) -> None:
    rng, repo, [name, *modules] = task.rng, Repository(task), task.words(5)
    target, extra = rng.choice(["dist", "package", "bundle"]), rng.choice(["LICENSE", "NOTICE"])
    shipped = {f"{module}.py": f"LIMIT = {rng.below(900)}" for module in modules[1:]} | {
        extra: "Internal use"
    }
    others = {f"{modules[1]}_test.py": "assert True", "notes.md": "Ideas", "VERSION": f"1.{rng.below(20)}.0"}
    others["Makefile"] = "count:\n\t@cat *.py | wc -l"
    repo.commit("add the sources", {path: [text] for path, text in (shipped | others).items()})
    repo.build()
    task.ask(f"""
        In the repository {repo.folder}, on a new branch from main, commit a new Makefile target `{target}`.
        It writes {name}-V.tar.gz beside the Makefile, where V is the content of the file VERSION at that
        time. That archive holds {extra} and all *.py files but the *_test.py ones, future ones too, in one
        folder {name}-V/. The present target must still work. Leave main where it is.
    """)
    branch, version = repo.expect_branch(), f"{rng.between(2, 9)}.{rng.below(20)}.1"
    repo.expect_subjects()
    trial = f"""
        git clone -q --template= -b {branch} /app/{repo.folder} . || exit
        git merge-base --is-ancestor origin/main HEAD || exit
        echo {version} > VERSION; echo NEW = 1 > {modules[0]}.py; echo pass > {modules[0]}_test.py
        git add .; git -c user.name=CI -c user.email=ci@example.com -c maintenance.auto=0 commit -qm next
        make -s count; make {target} >&2
        mkdir .unpacked; cd .unpacked; tar -xzf ../{name}-{version}.tar.gz --no-same-owner
        grep -r '' . | sort
    """
    shipped[f"{modules[0]}.py"] = "NEW = 1"
    lines = sorted(f"./{name}-{version}/{path}:{text}" for path, text in shipped.items())
    task.probe(
        f"The branch's Makefile does not do what the ticket asks for. {COMMITS_BEAR}",
        trial,
        [len(modules) + 2, *lines],
    )
    repo.expect_main_unmoved()
    task.tools.add("make")
    recipe = (
        f"tar -czf $(TOP).tar.gz --transform 's,^,$(TOP)/,' {extra} $(filter-out %_test.py,$(wildcard *.py))"
    )
    addition = text_of(["", f"TOP = {name}-$(shell cat VERSION)", f"{target}:", f"\t{recipe}"])
    task.solution += write_command("Makefile", addition).replace(">", ">>", 1)
    task.solve(f"""
        git checkout -qb "$(fill "$BRANCHES" '')"
        commit "add the target {target}"
    """)


def rebuild_plan(task: Draft) -> None:
    rng, modules = task.rng, task.words(11)
    changed, rows = rng.choice(modules[:3]), []
    stages = {changed: 1}
    for index, module in enumerate(modules):
        needs, optional = rng.sample(modules[:index], rng.between(1, 3)), rng.choice(modules)
        sizes = [rng.between(400, 3000) for _ in range(rng.between(1, 2))]
        task.add(f"modules/{module}/BUILD", [f"# needs {optional}", *(f"needs {need}" for need in needs)])
        for number, size in enumerate(sizes):
            task.add(f"modules/{module}/part{number}.src", b"." * size)
        if before := [stages[need] for need in needs if need in stages]:
            stages[module] = max(before) + 1
        if module in stages:
            rows.append((stages[module], module, task.house.size(sum(sizes))))
    require(4 < len(rows) < 10 and max(stages.values()) > 3)
    task.ask(f"""
        Each modules/*/BUILD lists the modules that it needs; # starts a comment. We changed {changed}, so
        it is rebuilt in stage 1. Any module that needs a rebuilt one is rebuilt too, in the stage after the
        last rebuilt module that it needs. Deliver the report "rebuild-plan" with a row for each rebuilt
        module. The fields are stage, module and the total size of its .src files. Sort by stage, then by
        module.
    """)
    task.report("rebuild-plan", sorted(rows), "sizes")
    task.solve(f"""
        {{ grep '^needs' modules/*/BUILD; wc -c modules/*/*.src; }} | tr / ' ' | hawk '
            $1 == "modules" {{ user[++n] = $2; need[n] = $4 }} $2 == "modules" {{ bytes[$3] += $1 }}
            END {{ stage["{changed}"] = 1
                for (round in bytes) for (i = 1; i <= n; i++)
                    if (stage[need[i]] && stage[user[i]] <= stage[need[i]])
                        stage[user[i]] = stage[need[i]] + 1
                for (m in stage) if (stage[m]) print stage[m], m, size(bytes[m]) }}
        ' | sort -k1,1n -k2,2 | publish rebuild-plan
    """)


KINDS = {broken_makefile: "easy", dist_target: "medium", rebuild_plan: "medium", stale_pages: "hard"}
