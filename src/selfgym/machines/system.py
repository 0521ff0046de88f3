"""What commands can count on, on any machine."""

from collections.abc import Mapping

BASH = "/bin/bash"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
USUAL_PATH = f"/usr/local/sbin:/usr/local/bin:{SYSTEM_PATH}"
PLAIN_VARIABLES: Mapping[str, str] = {"PATH": USUAL_PATH}
