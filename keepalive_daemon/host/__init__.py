"""The machine around the daemon: systemd, locks, the control socket, installation."""
