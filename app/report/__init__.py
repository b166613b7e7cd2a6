"""The weekly report: one document, which is written as HTML or Markdown and shown as a page."""
