"""Where a data set lives: files, a bucket or a database. Each library is imported when it is needed."""
