"""Process 1 of a machine. It starts and stops commands as asked over the socket that is its standard input.

When selfgym dies the socket closes, this process ends, and the kernel kills all the others. It may run on the
system's Python, which may be old. It imports few modules, since each would make every fork slower.

A request is a verb, a name and arguments, separated by NUL. It may come with a pipe, on which one number is
sent back. The verbs are ping, do, stop, resume, clear, listen, limit_memory, and those in `starters`
and `questions`. With `do`, this process runs a file command itself, which spares a fork.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import resource
import select
import stat
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import BinaryIO

    Starter = tuple[Callable[[], int], Callable[[list[bytes], list[int]], None]]

MAX_REQUEST = 200_000
EVERY_PROCESS = NO_REPLY = -1
PAGE_BYTES = resource.getpagesize()
CANNOT_RUN = 126  # This is a shell's exit status for a command that could not start.
GONE = (b"X", 0)
SETTLE_SECONDS = 2
SHORTEST_WAIT, LONGEST_WAIT = 0.001, 0.02  # These are the seconds between two looks at busy processes.
MEMORY_CHECK_SECONDS = 0.025
SPARE_DESCRIPTORS = 100  # No command is given a descriptor this high.

commands: "dict[bytes, tuple[int, int]]" = {}  # Each name has a process id and a pipe for the status.
paused: "list[int]" = []  # A parent comes before its children.
request_buffer = bytearray(MAX_REQUEST)
# A command must not inherit these. This process ignores SIGINT, and it began with the others ignored.
ignored_signals = [n for n in range(1, 32) if n == _signal.SIGINT or _signal.getsignal(n) == _signal.SIG_IGN]


def read_small(path: str) -> bytes:
    """It takes half the system calls of `open`."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 8_192)
    finally:
        os.close(descriptor)


def process_ids() -> "list[int]":
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]


def state_and_parent(pid: int) -> "tuple[bytes, int]":
    try:
        state, parent = read_small(f"/proc/{pid}/stat").rpartition(b")")[2].split()[:2]
    except (OSError, ValueError):
        return GONE
    return state, int(parent)


def processes() -> "dict[int, tuple[bytes, int]]":
    """Return the state and the parent of every other process, by its id."""
    return {pid: found for pid in process_ids() if (found := state_and_parent(pid)) != GONE}


def send(process: int, number: int) -> None:
    if process == EVERY_PROCESS and os.getpid() != 1:
        # The verifier's container shares its processes with the outer one, which must not be signalled.
        return
    try:
        os.kill(process, number)
    except OSError:
        return


def resident_bytes(pid: int) -> int:
    try:
        return int(read_small(f"/proc/{pid}/statm").split()[1]) * PAGE_BYTES
    except (OSError, IndexError):
        return 0


def read_sizes(path: str, names: "tuple[bytes, ...]") -> "int | None":
    """Add up the named lines of a file in /proc, in bytes. Return None if they cannot be read."""
    try:
        with open(path, "rb") as file:
            sizes = [int(line.split()[1]) for line in file if line.startswith(names)]
    except OSError:
        return None
    return 1024 * sum(sizes) if sizes else None


class MemoryGuard:
    """Kills the largest process whenever all of them together hold more memory than the limit.

    An rlimit covers only one process's private memory, and a cgroup needs rights that most users lack.
    """

    def __init__(self) -> None:
        self.limit = 0  # It is in bytes, and 0 turns the guard off.
        self.has_inner_containers = False
        self.kills = 0
        self.next_check = 0.0

    def seconds_to_wait(self) -> "float | None":
        if not self.limit or paused:
            return None
        return max(0.0, self.next_check - time.monotonic())

    def check_if_due(self) -> None:
        if self.seconds_to_wait() != 0:
            return
        began = time.process_time()
        sizes = self.measure()
        while sum(sizes.values()) > self.limit:
            largest = max(sizes, key=sizes.__getitem__)
            send(largest, _signal.SIGKILL)
            del sizes[largest]
            self.kills += 1
        # With hundreds of processes a check takes long, and it must not use more than a tenth of a core.
        self.next_check = time.monotonic() + max(MEMORY_CHECK_SECONDS, 10 * (time.process_time() - began))

    def measure(self) -> "dict[int, int]":
        """Return each process's private and shared memory, without the files that it has mapped from disk."""
        # An inner container's first process is selfgym's own, and is not counted.
        own = {pid for pid, _ in commands.values()} if self.has_inner_containers else set()
        sizes = {pid: resident_bytes(pid) for pid in process_ids() if pid not in own}
        if sum(sizes.values()) > self.limit:  # That quickest measure counted files too.
            sizes = {
                pid: read_sizes(f"/proc/{pid}/status", (b"RssAnon:", b"RssShmem:")) or 0 for pid in sizes
            }
        if sum(sizes.values()) > self.limit:
            # That counted a shared page once for each process. The slower measure divides it among them.
            for pid in sizes:
                share = read_sizes(f"/proc/{pid}/smaps_rollup", (b"Pss_Anon:", b"Pss_Shmem:"))
                if share is None:  # The process has ended, or the kernel is too old to say.
                    share = read_sizes(f"/proc/{pid}/status", (b"RssAnon:", b"RssShmem:")) or 0
                sizes[pid] = share
        return sizes


memory_guard = MemoryGuard()


def become(side: bytes, user: bytes, variables: "dict[bytes, bytes]") -> None:
    """A container replaces this function. In the sandbox, each side has its own init.py, and all are root."""


def write_files(given: "BinaryIO", _: object = None) -> None:
    """Each file is a line of four numbers, its path and its content."""
    while line := given.readline():
        mode, modified, path_size, size = map(int, line.split())
        path, flags = given.read(path_size), os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            file = os.open(path, flags)
        except OSError:
            os.makedirs(os.path.dirname(path) or b".", exist_ok=True)
            if os.path.lexists(path):
                remove(path)
            file = os.open(path, flags)
        try:
            for left in range(size, 0, -(1 << 20)):
                piece = given.read(min(left, 1 << 20))
                while piece:
                    piece = piece[os.write(file, piece) :]
            os.chmod(file, mode)
            os.utime(file, (modified, modified))
        finally:
            os.close(file)


def remove(path: bytes) -> None:
    if stat.S_ISDIR(os.lstat(path).st_mode):
        empty_folders(None, None, path)
        os.rmdir(path)
    else:
        os.unlink(path)


def make_folders(_: object, __: object, *folders: bytes) -> None:
    for folder in folders:
        os.makedirs(folder, exist_ok=True)


def empty_folders(_: object, __: object, *folders: bytes) -> None:
    for folder in folders:
        os.makedirs(folder, exist_ok=True)
        for name in os.listdir(folder):
            remove(os.path.join(folder, name))


def find_folder(_: object, output: "BinaryIO", path: bytes) -> None:
    """Print the path if it is a folder."""
    output.write(path if os.path.isdir(path) else b"")


def read_first(_: object, output: "BinaryIO", size: bytes, *paths: bytes) -> None:
    """Print the path and the start of the first of these files that exists."""
    for path in filter(os.path.isfile, paths):
        # It may have been replaced with a pipe since, which must not be waited for.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            output.write(path + b"\n" + (file.read(int(size)) or b""))
        return


# These commands need no program of the machine's, which the agent may have removed or replaced. Each takes
# its standard input and output, and then its arguments.
FILE_COMMANDS: "dict[bytes, Callable[..., None]]" = {
    command.__name__.encode(): command
    for command in (write_files, make_folders, empty_folders, find_folder, read_first)
}


def run_file_command(command: "list[bytes]", streams: "list[int]") -> int:
    """Return its exit status."""
    try:
        with open(streams[0], "rb", closefd=False) as given, open(streams[1], "wb", closefd=False) as output:
            FILE_COMMANDS[command[0]](given, output, *command[1:])
    except Exception as error:
        complain(streams[2], error)
        return CANNOT_RUN
    return 0


def run_script(source: bytes, *arguments: bytes) -> int:
    """Run one of selfgym's own scripts, without the time that a new Python takes to start."""
    sys.argv[1:] = map(os.fsdecode, arguments)
    try:
        exec(source, {"__name__": "__main__"})
    except SystemExit as ending:
        return int(ending.code or 0)
    return 0


def exec_program(command: "list[bytes]", variables: "dict[bytes, bytes]") -> None:
    """Find it on the PATH, and replace this process with it."""
    name = command[0]
    folders = [b""] if b"/" in name else variables.get(b"PATH", b"").split(b":")
    for path in (os.path.join(folder, name) for folder in folders):
        if os.access(path, os.X_OK):
            try:
                os.execve(path, command, variables)
            except OSError:
                break
    # Bash can run a script that has no #! line, and otherwise says what is wrong in its usual words.
    os.execve("/bin/bash", [b"/bin/bash", b"-c", b'exec "$@"', b"bash", *command], variables)


def complain(stream: int, problem: object) -> None:
    try:
        os.write(stream, f"{problem}\n".encode(errors="replace"))
    except OSError:
        return


def answer(descriptor: int, status: int) -> None:
    if descriptor == NO_REPLY:
        return
    try:
        os.write(descriptor, b"%d" % status)
    except OSError:
        return
    finally:
        os.close(descriptor)


def exec_command(arguments: "list[bytes]", streams: "list[int]") -> None:
    """Replace this child process with a command.

    The arguments are the side, the user, the folder, three limits, the number of variables, those, and the
    command.
    """
    os.setsid()
    # The streams move in two steps, so that none is overwritten before it has been copied.
    for index, stream in enumerate(streams):
        os.dup2(stream, SPARE_DESCRIPTORS + index, inheritable=False)
    for index in range(len(streams)):
        os.dup2(SPARE_DESCRIPTORS + index, index)
    for number in ignored_signals:
        _signal.signal(number, _signal.SIG_DFL)
    side, user, folder, *arguments = arguments
    memory, process_count, file_size, variable_count = map(int, arguments[:4])
    lower_limit(resource.RLIMIT_DATA, memory)
    lower_limit(resource.RLIMIT_NPROC, process_count)
    lower_limit(resource.RLIMIT_FSIZE, file_size)
    lower_limit(resource.RLIMIT_CORE, 0)
    variables = {}
    for assignment in arguments[4 : 4 + variable_count]:
        name, _, value = assignment.partition(b"=")
        variables[name] = value
    command = arguments[4 + variable_count :]
    become(side, user, variables)
    if command[0] in FILE_COMMANDS:
        os._exit(run_file_command(command, [0, 1, 2]))
    if command[0] == b"run_script":
        os.environb.update(variables)
        os._exit(run_script(*command[1:]))
    if folder:
        try:
            os.chdir(folder)
            variables[b"PWD"] = os.path.normpath(os.path.join(b"/", folder))
        except OSError:  # The agent may have removed it, and the tests must still run.
            variables[b"PWD"] = b"/"
    exec_program(command, variables)


def lower_limit(kind: int, limit: int) -> None:
    """Set a resource limit, unless the present one is lower. A negative number means no limit."""
    _, present = resource.getrlimit(kind)
    if limit >= 0 and (present < 0 or limit < present):
        resource.setrlimit(kind, (limit, limit))


# Each of these verbs has a function that forks, and one that the child calls with the arguments and streams.
starters: "dict[bytes, Starter]" = {b"start": (os.fork, exec_command)}


def start(
    starter: "Starter", name: bytes, arguments: "list[bytes]", reply: int, streams: "list[int]"
) -> None:
    fork, work = starter
    try:
        child = fork()
    except OSError:
        answer(reply, CANNOT_RUN)
        return
    if not child:
        try:
            work(arguments, streams)
        except Exception as error:
            complain(2, error)
        finally:
            os._exit(CANNOT_RUN)
    commands[name] = (child, reply)


def forget_commands() -> None:
    """A fork that goes on to serve requests begins with this."""
    commands.clear()
    paused.clear()
    memory_guard.limit = 0


def stop(leader: int, last_spared_pid: int) -> None:
    """Kill a process and its descendants, except its children with ids up to `last_spared_pid`."""
    to_kill: set[int] = set()
    newly_found = {leader}
    while newly_found:
        for process in newly_found:
            send(process, _signal.SIGSTOP)  # Once stopped, it can start no more children.
        to_kill |= newly_found
        newly_found = set()
        for pid, (_, parent) in processes().items():
            is_spared = parent == leader and pid <= last_spared_pid
            if parent in to_kill and pid not in to_kill and not is_spared:
                newly_found.add(pid)
    for process in to_kill:
        send(process, _signal.SIGKILL)


def pause(_: "list[bytes]") -> int:
    """Give busy processes, such as a server that is starting, a moment to go idle. Then stop them all.

    Return how many there are, without an inner container's first process.
    """
    deadline = time.monotonic() + SETTLE_SECONDS
    idle_checks, wait = 0, SHORTEST_WAIT
    while True:
        found = processes()
        is_busy = any(state in b"RD" for state, _ in found.values())
        idle_checks = 0 if is_busy else idle_checks + 1
        # Several processes may all sleep for a moment while one waits for another, so they get two looks.
        is_alone = len(found) - memory_guard.has_inner_containers <= 1
        if idle_checks >= (1 if is_alone else 2) or time.monotonic() > deadline:
            break
        time.sleep(wait if is_busy else SHORTEST_WAIT)
        wait = min(2 * wait, LONGEST_WAIT)
        memory_guard.check_if_due()
    stop_parents_first(found)
    send(EVERY_PROCESS, _signal.SIGSTOP)
    paused.extend(set(process_ids()) - set(found))
    return max(0, len(paused) - memory_guard.has_inner_containers)


def stop_parents_first(found: "dict[int, tuple[bytes, int]]") -> None:
    """A parent must not see its child stop. A shell with job control would give the job up, and su hangs."""
    deadline = time.monotonic() + SETTLE_SECONDS
    level = {pid for pid, (_, parent) in found.items() if parent not in found}
    while level:
        # A process that the agent has stopped itself must stay stopped when the others resume.
        running = {pid for pid in level if found[pid][0] not in b"TtZ"}
        for pid in running:
            send(pid, _signal.SIGSTOP)
        paused.extend(running)
        level = {pid for pid, (_, parent) in found.items() if parent in level}
        for parent in running & {found[pid][1] for pid in level}:
            while state_and_parent(parent)[0] in b"RS" and time.monotonic() < deadline:
                time.sleep(0.0002)


def listen(port: int, channel: int) -> int:
    """Send a listening socket out over the channel. Return 0, or 1 if the port is taken."""
    sender, server = _socket.socket(fileno=channel), _socket.socket()
    try:
        server.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
        server.bind(("127.0.0.1", port))
        server.listen(128)
        descriptor = server.fileno().to_bytes(4, sys.byteorder)
        sender.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
    except OSError:
        return 1
    finally:
        sender.close()
        server.close()
    return 0


# Each of these verbs has a function that takes the request's arguments, and returns the answer.
questions: "dict[bytes, Callable[[list[bytes]], int]]" = {
    b"pause": pause,
    b"count_memory_kills": lambda _: memory_guard.kills,
}


def handle_request(request: bytes, descriptors: "list[int]") -> None:
    verb, name, *arguments = request.split(b"\0")
    reply, *streams = descriptors or [NO_REPLY]
    if verb in starters or (verb == b"do" and b"start" in starters):
        if verb == b"do":
            answer(reply, run_file_command(arguments, streams))
        else:
            start(starters[verb], name, arguments, reply, streams)
        for stream in streams:
            os.close(stream)
        return
    if verb == b"listen":
        answer(reply, listen(int(name), streams[0]))
        return
    if verb in questions:
        answer(reply, questions[verb](arguments))
        return
    if verb == b"limit_memory":
        memory_guard.limit = int(arguments[0])
        memory_guard.next_check = time.monotonic() + MEMORY_CHECK_SECONDS
        memory_guard.has_inner_containers = name == b"containers"
    elif verb == b"stop" and name in commands:
        stop(commands[name][0], int(arguments[0]))
    elif verb == b"resume":
        while paused:  # Children go first, so that no parent finds one stopped.
            send(paused.pop(), _signal.SIGCONT)
    elif verb == b"clear":
        send(EVERY_PROCESS, _signal.SIGKILL)
    answer(reply, 0)


def report_exits() -> None:
    """Collect every child that has ended, and send each command's exit status to its pipe."""
    while True:
        try:
            child, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        if not child:
            return
        for name, (pid, reply) in list(commands.items()):
            if pid == child:
                del commands[name]
                was_killed = os.WIFSIGNALED(status)
                answer(reply, 128 + os.WTERMSIG(status) if was_killed else os.WEXITSTATUS(status))


def try_to_write(path: str, value: str) -> None:
    try:
        with open(path, "w") as file:
            file.write(value)
    except OSError:
        return


def serve() -> None:
    control = _socket.socket(fileno=0)
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
    while True:
        readable, _, _ = select.select([0, woken], [], [], memory_guard.seconds_to_wait())
        memory_guard.check_if_due()
        if woken in readable:
            os.read(woken, 4096)
            report_exits()
        if 0 not in readable:
            continue
        size, ancillary, _, _ = control.recvmsg_into([request_buffer], 256, _socket.MSG_CMSG_CLOEXEC)
        if not size:
            return
        descriptors = list(memoryview(ancillary[0][2]).cast("i")) if ancillary else []
        handle_request(bytes(request_buffer[:size]), descriptors)
