"""Telling someone of a night that was held, failed, or found a feed stale."""
