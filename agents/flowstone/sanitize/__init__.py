"""Makes crawled bodies inert, and finds and localizes the URLs in them."""
