"""From the files that users have to videos: records, tables, arrays and folders of clips."""
