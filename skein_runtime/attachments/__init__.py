"""`@path` in a message: how it is written, how it is completed, and what it attaches."""

from skein_runtime.attachments.contents import mentioned as mentioned
