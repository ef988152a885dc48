"""The pure logic of a DFlashMonitor: its pods and their scrapes in, a status and Events out."""
