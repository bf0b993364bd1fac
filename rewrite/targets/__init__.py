"""What each importer gets right, by release and device."""
