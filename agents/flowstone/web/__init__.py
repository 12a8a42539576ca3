"""Asking a site for a URL: the address guard, HTTP, cookies, robots.txt and pace."""
