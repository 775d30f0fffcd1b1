"""The workbook in which a person fixes rejected records: its form, and how it is written and read back."""
