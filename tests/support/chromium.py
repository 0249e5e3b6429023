"""How the tests start Chromium."""

# Even with background networking off, Chromium calls its maker's hosts.
LOOPBACK_ONLY = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", *LOOPBACK_ONLY]
