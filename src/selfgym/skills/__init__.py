"""Reading skills, instructions and revisions of them into snapshots."""
