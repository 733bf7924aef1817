"""Common Crawl: which files a crawl has, and reading them politely."""
