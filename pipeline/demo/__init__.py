"""A made-up crawl to try Wenmai on."""
