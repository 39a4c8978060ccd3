"""A pseudo-terminal that controls a command, as a person's does."""

import contextlib
import os
import pty
import select
import subprocess

from support.local import PATIENCE, wait_until


class Terminal:
    def __init__(self, command, **options):
        self._keyboard, theirs = pty.openpty()
        self._unread = 0
        self._printed = b""
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        # The tests may be running under nohup, which no program at a terminal is.
        in_session = ["env", "--default-signal=HUP", "setsid", "--ctty", *command]
        self.process = subprocess.Popen(in_session, **streams, **options)
        os.close(theirs)

    @property
    def screen(self):
        with contextlib.suppress(OSError):  # EIO, once the other side is closed.
            while select.select([self._keyboard], [], [], 0)[0] and (more := os.read(self._keyboard, 65536)):
                self._printed += more
        return self._printed.decode(errors="replace")

    def expect(self, text):
        """Waits for `text` to appear after whatever was expected before."""

        def shown():
            ended = self.process.poll() is not None
            found = text in self.screen[self._unread :]
            assert found or not ended, f"it ended before {text!r}\n{self.screen}"
            return found

        wait_until(shown, repr(text))
        self._unread = self.screen.index(text, self._unread) + len(text)

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def wait(self):
        """What is printed meanwhile must fit in the terminal's buffer."""
        return self.process.wait(PATIENCE)

    def hang_up(self):
        if self._keyboard is not None:
            os.close(self._keyboard)
        self._keyboard = None

    def close(self):
        self.hang_up()
        self.process.kill()
        self.process.wait(PATIENCE)
