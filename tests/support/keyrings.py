import threading

from keyring.backends import null


class MemoryKeyring(null.Keyring):
    """While locked, it waits for a dialog that nobody answers."""

    def __init__(self):
        self.secrets = {}
        self.unlocked = threading.Event()
        self.unlocked.set()

    def set_password(self, service, name, secret):
        self.unlocked.wait()
        self.secrets[service, name] = secret

    def get_password(self, service, name):
        self.unlocked.wait()
        return self.secrets.get((service, name))

    def delete_password(self, service, name):
        self.secrets.pop((service, name), None)
