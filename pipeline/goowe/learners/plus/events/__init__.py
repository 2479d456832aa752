"""The tier of goowe-plus that learns from raw events: ids, times and text. See docs/events.md."""
