"""A relay in the test's own process."""

import threading
from contextlib import contextmanager

from qq.models import credentials, pi_models, relay_server
from qq.models.relay import Relay


@contextmanager
def relay_to(provider, model):
    """Serves a relay for `model`, whose calls go to `provider`. Its `spent` lists them."""
    relay = Relay(credentials.resolve(pi_models.choose(model)))
    relay.upstream = provider.origin
    relay.spent = []
    relay.on_spent = relay.spent.append

    def serve():
        with relay.listener:
            relay_server.serve(relay)

    threading.Thread(target=serve, daemon=True).start()
    try:
        yield relay
    finally:
        relay.close()
