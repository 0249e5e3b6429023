"""The answer to an envelope, for an agent that calls its model once more after submitting one."""

RECEIVED = "The envelope is received. End your turn now, with no further call."
