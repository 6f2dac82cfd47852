"""The HTML pages, and the endpoints that their scripts call. All pages have the same depth, so links are relative."""
