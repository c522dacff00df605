"""Every rule about names, types, missing values and labels. `encoder` is the way in."""
