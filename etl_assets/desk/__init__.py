"""The desk: web pages for the people who look after feeds. All that it shows and does goes through `Feed`."""
