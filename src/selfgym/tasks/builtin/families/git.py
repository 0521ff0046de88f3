"""Work on the history of a git repository."""

from selfgym.tasks.builtin.draft import Draft, text_of
from selfgym.tasks.builtin.repository import Repository

SUBJECTS = ["tune limits", "adjust settings", "follow up on review", "tidy up", "apply load test results"]


def revert(task: Draft) -> None:
    rng, repo, keys = task.rng, Repository(task), [f"{word}_limit" for word in task.words(8)]
    values = {name: {key: rng.between(10, 499) for key in keys} for name in ("client.conf", "server.conf")}

    def files() -> dict[str, str]:
        return {
            name: "".join(f"# per minute\n{key} = {value}\n\n" for key, value in settings.items())
            for name, settings in values.items()
        }

    repo.commit("add settings", files())
    original = {name: dict(settings) for name, settings in values.items()}
    changes = [
        dict(zip(values, pair, strict=True)) for pair in zip(*map(rng.shuffled, [keys] * 2), strict=True)
    ]
    for change in changes:
        for name, key in change.items():
            values[name][key] += rng.between(500, 900)
        repo.commit(rng.choice(SUBJECTS), files())
    repo.build()
    culprit = rng.choice(changes[:-2])
    for name, key in culprit.items():
        values[name][key] = original[name][key]
    task.ask(f"""
        In the repository {repo.folder}, the commit that raised {culprit["server.conf"]} in server.conf caused
        an outage. On a new branch from main, add a commit that undoes everything which that commit did,
        and nothing else. Leave main where it is.
    """)
    branch = repo.expect_branch()
    repo.expect_subjects()
    repo.expect_content(branch, files(), repo.tips["main"])
    repo.expect_main_unmoved()
    task.solve(f"""
        git checkout -qb "$(fill "$BRANCHES" '')"
        git revert --no-commit "$(git log -1 --format=%H -G'^{culprit["server.conf"]} ' -- server.conf)"
        commit "revert the raised limits"
    """)


def merge(task: Draft) -> None:
    rng, repo, [topic, *words] = task.rng, Repository(task), task.words(13)
    hosts = [f"{word}.example.com" for word in words]
    base, counts = hosts[:8], rng.sample(range(5, 60), 2)
    dropped, (wanted, pick) = rng.sample(base[4:], 2), rng.choice([("higher", max), ("lower", min)])
    fork = repo.commit("add the proxy's settings", {"allowed-hosts": base, "workers": ["4"]})
    for side, branch in enumerate(["main", topic]):
        listed = [host for host in base if host != dropped[side]] + hosts[8 + side :: 2]
        repo.commit("update the hosts", {"allowed-hosts": listed}, branch, fork)
        repo.commit("resize the pool", {"workers": [str(counts[side])], f"{branch}.md": ["Notes"]}, branch)
    repo.build()
    task.ask(f"""
        In the repository {repo.folder}, merge the branch {topic} into main, with a merge commit. In the file
        allowed-hosts, whatever either side added must be there, once, and whatever either side removed must
        be gone. In the file workers, the {wanted} of the two sides' numbers wins.
    """)
    merged = {**repo.tips["main"].files, **repo.tips[topic].files, "workers": str(pick(counts))}
    merged["allowed-hosts"] = text_of(host for host in hosts if host not in dropped)
    repo.expect_subjects()
    repo.expect_content("main", merged, *repo.tips.values())
    task.solve(f"""
        git merge -q --no-commit {topic} > /dev/null || true
        git show :2:allowed-hosts :3:allowed-hosts |
            awk 'NR == FNR {{ old[$0]; next }} ++seen[$0] == 1 + ($0 in old)' \\
                <(git show :1:allowed-hosts) - > allowed-hosts
        git show :2:workers :3:workers | sort -n{"r" * (pick is max)} | head -n 1 > workers
        commit "merge {topic}"
    """)


def release(task: Draft) -> None:
    rng, repo, budget = task.rng, Repository(task), task.rng.between(300, 900)
    series, names, form = f"{rng.between(1, 6)}.{rng.below(12)}", task.words(3), task.house["tags"]
    check = f"awk '{{ sum += $2 }} END {{ exit sum > {budget} }}' quotas\n"
    passing = []
    for patch, passes in enumerate([True, *rng.shuffled([True, True, False, False]), False, False]):
        shares = [rng.between(20, 90), rng.between(20, 90)]
        shares.append(budget - sum(shares) + rng.between(1, 50) * (-1 if passes else 1))
        quotas = [f"{name} {share}" for name, share in zip(names, shares, strict=True)]
        changes = {"check.sh": check, "quotas": text_of(quotas), "VERSION": f"{series}.{patch}\n"}
        commit = repo.commit(rng.choice(SUBJECTS), changes)
        passing += [(form.replace("VERSION", f"{series}.{patch}"), commit)] * passes
    repo.tag(*passing[0])
    repo.build()
    task.ask(f"""
        The tip of main in the repository {repo.folder} fails `sh check.sh`, and we cannot wait for a fix.
        Make a release of the newest commit on main that passes it, under the version that the file VERSION
        has at that commit. Leave main and the earlier release as they are.
    """)
    listing = "git for-each-ref --format='%(refname:lstrip=2) %(*objectname)' refs/tags"
    pattern = form.replace("VERSION", "[0-9.]+")
    repo.probe(
        "No new release was found.", f"{listing} | grep -Ex '{pattern} .+' | sed -n '2c two'", ["two"], "tags"
    )
    releases = [f"{name} {commit.id}" for name, commit in (passing[0], passing[-1])]
    repo.probe("The releases are not the right ones.", listing, releases)
    repo.expect_main_unmoved()
    task.solve("""
        until sh check.sh; do git checkout -q HEAD~; done
        git tag -am Release "$(fill "$TAGS" "$(< VERSION)")"
        git checkout -q main
    """)


def recover(task: Draft) -> None:
    rng, repo, topics = task.rng, Repository(task), task.words(3)
    history = [repo.commit(rng.choice(SUBJECTS), {"limits": [str(n)]}) for n in rng.sample(range(90), 4)]
    lost = {}
    for topic in topics:
        start = repo.commit("start a design", {f"{topic}.md": ["Draft"]}, "lost", rng.choice(history))
        for size in rng.sample(range(100), rng.between(2, 3)):
            lost[topic] = repo.commit("finish the design", {f"{topic}.md": [f"{size} shards"]}, "lost", start)
    repo.delete("lost")
    repo.build()
    topic = rng.choice(topics)
    task.ask(f"""
        A clean-up deleted three unmerged branches of the repository {repo.folder}, with their reflogs.
        We need the one that added {topic}.md. Its last commit was amended at least once. Create a new branch
        that points at the latest version of that very commit. Leave main where it is.
    """)
    script = f"git rev-parse refs/heads/{repo.expect_branch()}"
    repo.probe("The new branch points at another commit.", script, [lost[topic].id])
    repo.expect_main_unmoved()
    task.solve(f"""
        dangling=$(git fsck --no-progress | awk '$2 == "commit" {{ print $3 }}')
        git branch "$(fill "$BRANCHES" '')" "$(git rev-list -1 $dangling -- {topic}.md)"
    """)


KINDS = {revert: "easy", merge: "medium", release: "medium", recover: "hard"}
