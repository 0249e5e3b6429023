"""Removing things restorably. A batch is written down in full before anything is touched.

Folders are only ever renamed, so a crash leaves each either in place or in the trash.
"""

from qq.delivery.trash.removal import retire

__all__ = ["retire"]
