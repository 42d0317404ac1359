; The per-user installer. The build defines VERSION, NUMBERS, SIZE_KIB, TREE, REMOVALS, PANEL and OUTPUT.

Target amd64-unicode
ManifestDPIAware true
RequestExecutionLevel user
SetCompressor /SOLID lzma
SetCompressorDictSize 32
AllowSkipFiles off

!include Integration.nsh
!include LogicLib.nsh
!include MUI2.nsh
!include WinVer.nsh

!define NAME "Edge Tuner"
!define FILE_TYPE "EdgeTuner.Project"
!define CLASSES "Software\Classes"
!define LISTING "Software\Microsoft\Windows\CurrentVersion\Uninstall\EdgeTuner"
!define SHORTCUT "$SMPROGRAMS\${NAME}.lnk"
!define ICON "$INSTDIR\edge-tuner.ico"
!define PYTHON "$INSTDIR\python\pythonw.exe" ; the one that has no console
!define WINDOW "-X utf8 -m edge_tuner"
!define IN_USE_STATUS 3

Name "${NAME}"
OutFile "${OUTPUT}"
BrandingText "${NAME} ${VERSION}"
InstallDir "$LOCALAPPDATA\Programs\${NAME}"
InstallDirRegKey HKCU "${LISTING}" InstallLocation
VIProductVersion "${NUMBERS}"
VIAddVersionKey ProductName "${NAME}"
VIAddVersionKey ProductVersion "${VERSION}"
VIAddVersionKey FileVersion "${VERSION}"
VIAddVersionKey FileDescription "${NAME} Setup"
VIAddVersionKey LegalCopyright ""

!define MUI_ICON "${TREE}/edge-tuner.ico"
!define MUI_UNICON "${MUI_ICON}"
!define MUI_DIRECTORYPAGE_TEXT_TOP "${NAME} will be installed for you alone, with a Start menu entry and the \
    edge-tuner command. It needs no administrator, and nothing is downloaded."
!define MUI_WELCOMEFINISHPAGE_BITMAP "${PANEL}"
!define MUI_FINISHPAGE_RUN
!define MUI_FINISHPAGE_RUN_TEXT "Open ${NAME}"
!define MUI_FINISHPAGE_RUN_FUNCTION OpenWindow
!define MUI_UNCONFIRMPAGE_TEXT_TOP "${NAME} will be removed. Your projects are kept, and so are the settings, \
    runs and engines in $LOCALAPPDATA\edge-tuner."
!insertmacro MUI_PAGE_DIRECTORY
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; Windows lets no one write to a program that runs.
!macro RequireEnded PROGRAM
    ${DoWhile} ${FileExists} "${PROGRAM}"
        ClearErrors
        FileOpen $0 "${PROGRAM}" a
        ${IfNot} ${Errors}
            FileClose $0
            ${Break}
        ${EndIf}
        ${If} ${Cmd} `MessageBox MB_RETRYCANCEL|MB_ICONEXCLAMATION \
            "${NAME} is running. Close its window and end any edge-tuner command." /SD IDCANCEL IDCANCEL`
            SetErrorLevel ${IN_USE_STATUS}
            Quit
        ${EndIf}
    ${Loop}
!macroend

!macro RequireClosed FOLDER
    !insertmacro RequireEnded "${FOLDER}\python\python.exe"
    !insertmacro RequireEnded "${FOLDER}\python\pythonw.exe"
!macroend

!macro ChangePath HOW
    ExecWait '"${PYTHON}" -B "$INSTDIR\python\user_path.py" ${HOW} "$INSTDIR\bin"'
    SendMessage ${HWND_BROADCAST} ${WM_SETTINGCHANGE} 0 "STR:Environment" /TIMEOUT=1000
!macroend

Function .onInit
    ${IfNot} ${AtLeastWin10}
        MessageBox MB_ICONSTOP "${NAME} needs Windows 10 or later." /SD IDOK
        Abort
    ${EndIf}
FunctionEnd

Function OpenWindow
    ExecShell "" "${SHORTCUT}"
FunctionEnd

; Only its own uninstaller knows which files an earlier release has.
Section "Remove the earlier release"
    ReadRegStr $1 HKCU "${LISTING}" InstallLocation
    ${If} $1 != ""
    ${AndIf} ${FileExists} "$1\uninstall.exe"
        !insertmacro RequireClosed $1
        DetailPrint "Removing the earlier release"
        SetDetailsPrint listonly
        ExecWait '"$1\uninstall.exe" /S _?=$1' ; in place, so that it can be waited for
        Delete "$1\uninstall.exe"
        RMDir $1
        SetDetailsPrint both
    ${EndIf}
SectionEnd

Section "Install"
    !insertmacro RequireClosed $INSTDIR
    ClearErrors
    SetOutPath $INSTDIR
    WriteUninstaller "$INSTDIR\uninstall.exe" ; first, so that an install that fails can be removed
    ${If} ${Errors}
        MessageBox MB_ICONSTOP "$INSTDIR cannot be written to. Choose another folder." /SD IDOK
        Abort
    ${EndIf}
    WriteRegStr HKCU "${LISTING}" DisplayName "${NAME}"
    WriteRegStr HKCU "${LISTING}" DisplayVersion "${VERSION}"
    WriteRegStr HKCU "${LISTING}" DisplayIcon "${ICON}"
    WriteRegStr HKCU "${LISTING}" InstallLocation $INSTDIR
    WriteRegStr HKCU "${LISTING}" UninstallString '"$INSTDIR\uninstall.exe"'
    WriteRegStr HKCU "${LISTING}" QuietUninstallString '"$INSTDIR\uninstall.exe" /S'
    WriteRegDWORD HKCU "${LISTING}" EstimatedSize ${SIZE_KIB}
    WriteRegDWORD HKCU "${LISTING}" NoModify 1
    WriteRegDWORD HKCU "${LISTING}" NoRepair 1

    File /r "${TREE}/*"

    SetOutPath $PROFILE ; where the shortcut starts
    CreateShortcut "${SHORTCUT}" "${PYTHON}" "${WINDOW}" "${ICON}" 0 SW_SHOWNORMAL "" \
        "Plan, measure and export model serving"

    WriteRegStr HKCU "${CLASSES}\.edgetuner" "" "${FILE_TYPE}"
    WriteRegStr HKCU "${CLASSES}\${FILE_TYPE}" "" "${NAME} project"
    WriteRegStr HKCU "${CLASSES}\${FILE_TYPE}\DefaultIcon" "" "${ICON}"
    WriteRegStr HKCU "${CLASSES}\${FILE_TYPE}\Application" ApplicationName "${NAME}"
    WriteRegStr HKCU "${CLASSES}\${FILE_TYPE}\Application" ApplicationIcon "${ICON}"
    WriteRegStr HKCU "${CLASSES}\${FILE_TYPE}\shell\open\command" "" '"${PYTHON}" ${WINDOW} "%1"'
    ${NotifyShell_AssocChanged}

    DetailPrint "Adding the edge-tuner command"
    SetDetailsPrint listonly
    !insertmacro ChangePath add
SectionEnd

; REMOVALS names each file, and removes a folder only once it is empty. The user's own files stay.
Section "Uninstall"
    !insertmacro RequireClosed $INSTDIR
    !insertmacro ChangePath remove
    !include /CHARSET=UTF8 "${REMOVALS}"
    Delete "$INSTDIR\uninstall.exe"
    RMDir $INSTDIR

    Delete "${SHORTCUT}"
    ReadRegStr $0 HKCU "${CLASSES}\.edgetuner" ""
    ${If} $0 == "${FILE_TYPE}"
        DeleteRegValue HKCU "${CLASSES}\.edgetuner" ""
        DeleteRegKey /ifempty HKCU "${CLASSES}\.edgetuner"
    ${EndIf}
    DeleteRegKey HKCU "${CLASSES}\${FILE_TYPE}"
    DeleteRegKey HKCU "${LISTING}"
    ${NotifyShell_AssocChanged}
SectionEnd
