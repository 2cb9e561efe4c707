"""Small wheels, laid out as build tools write them."""

import zipfile


def write_wheel(folder, files, name="voxels-1.0-py3-none-any.whl", requires_python=">=3.9"):
    package, version = name.split("-")[:2]
    about = (
        f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\nRequires-Python: {requires_python}\n"
    )
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / name, "w") as archive:
        for path, text in (files | {f"{package}-{version}.dist-info/METADATA": about}).items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return folder / name
